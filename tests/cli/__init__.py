"""Tests of `mnbcli.cli`."""
