"""Outputs inherit the read permissions of their inputs, and `forget` erases terms."""

import os
import pickle
import shutil
from pathlib import Path

import pytest

import mnbcli
from tests.generated import generate_samples
from tests.helpers import SAMPLE_DATA_DIRECTORY, make_csv, start_cli, wait_for_process, write_file
from tests.terminal import PseudoTerminal


@pytest.fixture(autouse=True)
def default_umask():
    """Set the umask to 022 for the duration of the test."""
    previous_umask = os.umask(0o022)
    yield
    os.umask(previous_umask)


def get_file_mode(path):
    """Return the permission bits of `path`."""
    return os.stat(path).st_mode & 0o777


def copy_sample_file(name, destination):
    """Copy the content of the sample file `name` to `destination`, and return that Path."""
    return write_file(destination, (SAMPLE_DATA_DIRECTORY / name).read_bytes())


@pytest.mark.parametrize(
    ("input_mode", "expected_mode"), [(0o600, 0o600), (0o640, 0o640), (0o664, 0o644)], ids=oct
)
def test_output_is_no_more_readable_than_its_inputs(cli, input_mode, expected_mode):
    copy_sample_file("articles.csv", "in.csv").chmod(input_mode)
    write_file("in.txt", "one\ntwo\n").chmod(input_mode)
    copy_sample_file("unseen.csv", "public.csv")
    cli("train", "public.csv", "-o", "public")

    # Each output that derives from a restricted input has a numeric name.
    cli("train", "public.csv", "in.csv", "-o", "1")
    cli("predict", "in.csv", "-m", "public", "--annotate", "-o", "2.xlsx")
    cli("vectorize", "in.csv", "-o", "3", "--save-vocabulary", "4")
    cli("merge", "public", "1", "-o", "5")
    cli("inspect", "-m", "1", "-o", "6.html")
    with open("in.csv") as file:
        status, _, _ = wait_for_process(start_cli("train", "-o", "7", stdin=file))
    assert status == 0
    with PseudoTerminal("label", "in.txt", "-o", "8.csv") as terminal:
        terminal.send_keys()
    mnbcli.save(mnbcli.train(mnbcli.read("in.csv")), "9")
    mnbcli.save(mnbcli.merge(mnbcli.load("public"), mnbcli.load("1")), "10")
    mnbcli.save(mnbcli.update(mnbcli.load("public"), mnbcli.read("in.csv")), "11")

    assert [get_file_mode(path) for path in Path().glob("[0-9]*")] == [expected_mode] * 11
    assert get_file_mode("public") == 0o644


@pytest.mark.parametrize("private_directory", ["data", "data/news"])
def test_model_is_private_if_an_input_directory_is_private(cli, private_directory):
    shutil.copytree(SAMPLE_DATA_DIRECTORY / "articles", "data")
    cli("train", "data/", "-o", "before")
    os.chmod(private_directory, 0o700)
    cli("train", "data/", "-o", "after")
    assert get_file_mode("before") == 0o644
    assert get_file_mode("after") == 0o600


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can chown a file to an arbitrary group")
def test_model_is_not_group_readable_if_the_input_has_another_group(cli):
    copy_sample_file("articles.csv", "in.csv").chmod(0o640)
    os.chown("in.csv", -1, os.getegid() + 1)
    cli("train", "in.csv")
    assert get_file_mode("model.joblib") == 0o600


@pytest.mark.parametrize("options", [[], ["--multi-label"]], ids=["multiclass", "multilabel"])
def test_forget_erases_terms_from_the_model_file_and_pickle(cli, options):
    samples = generate_samples(400, signal_probability=0.5)
    # Only the name explains the label of these samples, so tuning assigns it a weight.
    samples_with_name = [
        (f"{text} Zorblax Quuxman", "c0") for text, label in samples[:40] if label != "c0"
    ]
    write_file("all.csv", make_csv(samples[40:] + samples_with_name))
    cli("train", "all.csv", "--tune", *options)
    assert "zorblax" in mnbcli.load("model.joblib").weights.term_weights.terms.to_list()

    cli("forget", write_file("named.csv", make_csv(samples_with_name)))

    for content in (Path("model.joblib").read_bytes(), pickle.dumps(mnbcli.load("model.joblib"))):
        assert b"zorb" not in content
        assert b"quux" not in content
