"""Loading the pretrained sentence encoder, and weighting it during self-training."""

import shutil
from pathlib import Path

import pytest

import mnbcli
from mnbcli.semi_supervised.encoder import SentenceEncoder, _resolve_encoder_directory
from tests.generated import generate_samples
from tests.semi_supervised.support import FEEDBACK_PATH


def test_uninformative_encoder_gets_a_low_weight():
    """The English encoder has no tokens for runes. Only the first 200 rows have a label."""
    latin_to_runic = str.maketrans("bcdfghjklmnpqrstvw", "ᚠᚡᚢᚣᚤᚥᚦᚧᚨᚩᚪᚫᚬᚭᚮᚯᚰᚱ")
    samples = generate_samples(900, signal_probability=0.3, words_per_document=30)
    rows = [
        (text.translate(latin_to_runic), label if index < 200 else None)
        for index, (text, label) in enumerate(samples)
    ]
    with pytest.warns(UserWarning) as caught_warnings:
        mnbcli.train(rows, encoder="english")
    assert any("contributes little" in str(warning.message) for warning in caught_warnings)


def test_encoder_loads_from_a_directory_and_rejects_corrupt_weights(cli):
    shutil.copytree(_resolve_encoder_directory("english"), "local_encoder")
    encoder = SentenceEncoder("local_encoder", thread_count=1)
    query, paraphrase, unrelated = encoder.embed_texts(
        ["a refund", "my money back", "a late parcel"]
    )
    assert query @ paraphrase > query @ unrelated + 0.2

    Path("local_encoder/model.safetensors").write_bytes(b"junk")
    result = cli("themes", FEEDBACK_PATH, "--encoder=local_encoder", status=1)
    assert "cannot be loaded" in result.err

    # A repository id cannot contain spaces, so the client rejects this one without a request.
    result = cli("themes", FEEDBACK_PATH, "--encoder=no such name", status=1)
    assert "could not be downloaded" in result.err
    assert not Path("model.joblib").exists()
