"""The tests of mnbcli. Subpackages mirror those of `mnbcli`."""

import os

# Tests run in one process per core. Idle BLAS threads spin, which slows the other processes.
# This must be set before numpy is imported.
for library in ("OPENBLAS", "OMP", "MKL"):
    os.environ[f"{library}_NUM_THREADS"] = "1"
