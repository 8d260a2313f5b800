"""Tests of `mnbcli.kernels` against plain Python references. `make fuzz` also runs them."""
