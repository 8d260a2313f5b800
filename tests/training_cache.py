"""A cache of the model files that `train` saves, for tests that need the same model."""

import tempfile
from functools import cache
from pathlib import Path

from mnbcli.cli.main import run_command_line
from tests.helpers import write_file


@cache
def _train_model_file(input_name, content, options):
    with tempfile.TemporaryDirectory() as directory:
        input_path = write_file(Path(directory, input_name), content)
        model_path = Path(directory, "model.joblib")
        status = run_command_line(["train", str(input_path), "-o", str(model_path), "-q", *options])
        assert status == 0
        return model_path.read_bytes()


def write_cached_model(input_name, content, *options):
    """Write the `model.joblib` that `train` saves for an input file that contains `content`.

    Training runs once per process for each distinct set of arguments.
    """
    write_file("model.joblib", _train_model_file(input_name, content, options))
