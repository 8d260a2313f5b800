"""Presentation of results: machine-readable records here, and terminal and HTML in `views`."""
