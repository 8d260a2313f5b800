"""Entity tokens: URLs, email addresses, timestamps, IP addresses, ids and emoticons."""

import random
import uuid
from collections import Counter

import pytest

import mnbcli
from tests.features.support import count_document_terms
from tests.generated import compute_accuracy, generate_samples
from tests.helpers import SAVED_MODELS_DIRECTORY, get_model_state, write_file

UUID = "123e4567-e89b-42d3-a456-426614174000"


def add_log_prefixes(samples, rng):
    """Return `samples` with a random timestamp, IP address and UUID before each text."""
    prefixed_samples = []
    for text, label in samples:
        timestamp = f"2026-03-01 {rng.randrange(24):02}:{rng.randrange(60):02}:07"
        request_id = uuid.UUID(int=rng.getrandbits(128), version=4)
        ip_address = f"10.0.{rng.randrange(256)}.7"
        prefixed_samples.append((f"{timestamp} {ip_address} {request_id} {text}", label))
    return prefixed_samples


@pytest.mark.parametrize(
    ("text", "expected_terms"),
    [
        ("see https://www.Example.com/a/b?c=1, or www.x.org", "see or //example.com //x.org"),
        ("to jane.doe@Mail.example.com.", "to @mail.example.com"),
        ("at 2026-01-04T09:30:00.5Z, 4/1/2026 or 9:30pm", "at or <time> <time> <time>"),
        (f"from 10.0.0.1:8080 ref {UUID} deadbeef00112233", "from ref <ip> <id> <id>"),
        ("good :) :-) bad:( C++ and c#", "good bad and :) :) :( c++ c#"),
        ("error 0x80070005 in windows 11, ORA-00942", "error 0x80070005 in windows 11 ora 00942"),
        ("https://example.com/sport/tennis", "https example com sport tennis"),
    ],
)
def test_entity_is_one_token(text, expected_terms):
    assert count_document_terms([text]) == [Counter(expected_terms.split())]


def test_format_2_model_does_not_extract_entities(cli):
    write_file("model.joblib", (SAVED_MODELS_DIRECTORY / "plain-2.joblib").read_bytes())
    cli("update", "--text", "C++ at www.x.org", "--label", mnbcli.load("model.joblib").classes[0])
    _, terms, *_ = get_model_state()
    assert {"c", "www", "org"} <= set(terms)


def test_log_prefix_adds_three_terms_and_preserves_accuracy():
    rng = random.Random(0)
    train_samples = generate_samples(1000)
    test_samples = generate_samples(1000, seed=1)
    baseline_model = mnbcli.train(train_samples)
    model = mnbcli.train(add_log_prefixes(train_samples, rng))

    # The added terms are <time>, <ip> and <id>.
    assert model.vocabulary_size == baseline_model.vocabulary_size + 3
    accuracy = compute_accuracy(model, add_log_prefixes(test_samples, rng))
    assert accuracy > compute_accuracy(baseline_model, test_samples) - 0.02

    text, _ = test_samples[0]
    without_id, with_id = mnbcli.predict(baseline_model, [text, f"{text} {UUID}"])
    assert (with_id.status, with_id.log_probs) == ("ok", without_id.log_probs)
