"""Fixtures for the tests of the Python API."""

import pytest

import mnbcli
from tests.helpers import load_samples


@pytest.fixture(scope="session")
def article_model():
    """Return the model of the sample articles with default options."""
    return mnbcli.train(load_samples())
