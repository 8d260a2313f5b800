"""Tests of `mnbcli.render`."""
