"""The inner loops, written in Cython's pure Python mode and compiled by setup.py.

A kernel takes arrays, releases the GIL, and checks the bounds of every index. It imports nothing
from the other packages. docs/architecture.md has the conventions.
"""
