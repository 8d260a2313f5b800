"""Tests of `mnbcli.analysis`."""
