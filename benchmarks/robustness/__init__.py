"""Robustness to imbalanced, duplicated, out-of-distribution and incrementally added data."""

import os

# The scenarios run in parallel processes. OpenBLAS reads this when numpy is first imported.
os.environ["OPENBLAS_NUM_THREADS"] = "1"
