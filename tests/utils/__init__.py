"""Tests of `mnbcli.utils`."""
