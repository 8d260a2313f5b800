"""Tests of `mnbcli.workflows`."""
