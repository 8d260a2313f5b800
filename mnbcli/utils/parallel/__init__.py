"""Parallel execution in threads, in forked processes and on a Dask cluster."""
