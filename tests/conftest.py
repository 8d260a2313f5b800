"""Fixtures and Hypothesis settings for all tests."""

import gc
import os
import sys
import tempfile
from contextlib import ExitStack, contextmanager

import pytest
from hypothesis import HealthCheck, settings

from mnbcli.cli.main import run_command_line
from tests.helpers import CORPORA_DIRECTORY, SAMPLE_DATA_DIRECTORY, CommandResult

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    max_examples=60,
    suppress_health_check=list(HealthCheck),
)
# tests/fuzz.py selects this profile, and passes a random seed.
settings.register_profile(
    "fuzz", settings.get_profile("seeded"), derandomize=False, max_examples=150, print_blob=True
)
settings.load_profile("seeded")
# As in the command. Each full collection traverses pandas, scikit-learn and every collected test.
gc.set_threshold(200_000)


@pytest.fixture(autouse=True)
def isolated_directory(tmp_path, monkeypatch):
    """Run the test in an empty directory, without the environment variables that affect mnbcli."""
    monkeypatch.chdir(tmp_path)
    for name in ("MNBCLI_MODEL", "COLUMNS", "PYTHONUNBUFFERED", "PYTHONDONTWRITEBYTECODE"):
        monkeypatch.delenv(name, raising=False)


@contextmanager
def redirect_standard_descriptors(stdin):
    """Redirect descriptors 0, 1 and 2 to temporary files, of which the first contains `stdin`."""
    with ExitStack() as stack:
        files = [stack.enter_context(tempfile.TemporaryFile(buffering=0)) for _ in range(3)]
        files[0].write(stdin.encode() if isinstance(stdin, str) else stdin)
        files[0].seek(0)
        for descriptor, file in enumerate(files):
            saved_descriptor = os.dup(descriptor)
            stack.callback(os.close, saved_descriptor)
            stack.callback(os.dup2, saved_descriptor, descriptor)
            os.dup2(file.fileno(), descriptor)
        yield


def read_descriptor(descriptor):
    """Return the whole content of the file that is open as `descriptor`."""
    return os.pread(descriptor, os.fstat(descriptor).st_size, 0).decode()


@pytest.fixture
def cli(monkeypatch):
    """Return a function that runs a command line in this process and returns a `CommandResult`.

    It asserts that the exit status is `status`, unless that is None, and that an error message
    has one or two lines.
    """

    def run_command(*arguments, stdin="", status=0):
        with redirect_standard_descriptors(stdin):
            with monkeypatch.context() as patch, open(1, "w", closefd=False) as stdout:
                patch.setattr(sys, "stdout", stdout)
                actual_status = run_command_line(list(map(str, arguments)))
            result = CommandResult(read_descriptor(1), read_descriptor(2))
        assert status in (actual_status, None), result.err
        if actual_status:
            error_message = result.err.partition("Error: ")[2]
            assert 1 <= len(error_message.splitlines()) <= 2
        return result

    return run_command


@pytest.fixture
def trained(cli):
    """Train `model.joblib` on the sample articles."""
    cli("train", SAMPLE_DATA_DIRECTORY / "articles.csv")


@pytest.fixture
def tiny_blocks(monkeypatch):
    """Reduce the block size, so that the sample data is large enough to start worker processes."""
    monkeypatch.setattr("mnbcli.io.blocks.TARGET_BLOCK_BYTES", 200)


@pytest.fixture
def corpora():
    """Return the directory of the public corpora, or skip the test."""
    if CORPORA_DIRECTORY is None:
        pytest.skip("MNBCLI_CORPORA does not name a directory of corpora")
    return CORPORA_DIRECTORY
