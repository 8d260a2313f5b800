"""Tests of `mnbcli.semi_supervised`."""
