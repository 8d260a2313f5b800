"""How `train` normalizes, orders and diagnoses its input."""

import pytest

import mnbcli
from tests.generated import generate_samples
from tests.helpers import get_model_state, make_csv, run_in_terminal, write_file

SAMPLES = generate_samples(3000, seed=1, signal_probability=0.3)
MBOX_SEPARATOR = "From a@b Mon Jan  1 00:00:00 2001\n"


@pytest.mark.parametrize(
    ("training_text", "query_text"),
    [
        ("devolución", "devolucion"),
        ("devolucion", "DEVOLUCIÓN"),
        ("환불을 원해요", "환불은 언제"),
        ("refund", '<div style="margin:0"><p>refund</p></div>'),
    ],
)
def test_variant_of_a_training_text_gets_the_same_label(training_text, query_text):
    login_text = '<div style="margin:0"><p>로그인</p></div>'
    model = mnbcli.train([(training_text, "refund"), (login_text, "login")])
    assert mnbcli.predict(model, [query_text]).labels == ["refund"]


def test_summary_lists_features_that_leak_the_label():
    samples = SAMPLES[:300]
    tags_by_label = {"c0": "tagx", "c1": "tagy", "c2": "tagz"}
    leaking_samples = [(f"{text} {tags_by_label[label]}", label) for text, label in samples]

    summary = run_in_terminal("train", write_file("a.csv", make_csv(leaking_samples)))
    assert "'tagx', 'tagy', 'tagz'" in summary
    assert "leak the label" in summary
    assert "leak the label" not in run_in_terminal("train", write_file("a.csv", make_csv(samples)))


def test_tuned_counts_are_independent_of_input_order(cli):
    mail_samples = generate_samples(3000, seed=99, signal_probability=0.3)[:30]
    messages = [f"{MBOX_SEPARATOR}Subject: hi\n\n{text}\n\n" for text, _ in mail_samples]
    write_file("a.csv", make_csv(SAMPLES[:60]))
    write_file("b.mbox", "".join(messages))
    write_file("c.mbox", f"{MBOX_SEPARATOR}Subject: pills\n\ncheap\n")
    cli("train", "a.csv", "b.mbox", "c.mbox", "--tune", "-o", "forward")
    cli("train", "c.mbox", "b.mbox", "a.csv", "--tune", "-o", "reversed")
    assert get_model_state("forward") == get_model_state("reversed")
