"""Tests of `mnbcli.model`."""
