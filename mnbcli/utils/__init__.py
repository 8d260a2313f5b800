"""General utilities: arrays, errors, limits, atomic files, locks, signals and parallelism."""
