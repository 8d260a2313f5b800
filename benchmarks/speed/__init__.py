"""Wall-clock time and peak memory of whole processes, compared with baselines."""
