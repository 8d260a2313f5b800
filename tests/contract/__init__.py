"""Tests that pin the public names of the CLI, the Python API and the model file."""
