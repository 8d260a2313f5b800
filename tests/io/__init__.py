"""Tests of `mnbcli.io`."""
