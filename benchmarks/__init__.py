"""Benchmarks of mnbcli. docs/benchmarks.md gives the commands and the results."""
