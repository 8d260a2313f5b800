"""Tests of `mnbcli.features`."""
