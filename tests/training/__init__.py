"""Tests of `mnbcli.training`."""
