"""Tests of `mnbcli.api`."""
