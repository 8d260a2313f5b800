"""Finding label errors with `audit`."""

import random

from tests.helpers import make_csv, write_file
from tests.semi_supervised.support import CLASSES, POOL_SAMPLES, SEED_SAMPLES, TEST_SAMPLES


def get_row_indices(result):
    """Return the zero-based input row index of each finding in a `CommandResult`."""
    return [int(row_id.rpartition(":")[2]) - 1 for row_id in result.get_column("id")]


def test_audit_reports_few_findings_for_correct_labels(cli):
    assert len(cli("audit", write_file("a.csv", make_csv(POOL_SAMPLES))).records) <= 3


def test_audit_finds_corrupted_labels_with_few_false_positives(cli, tiny_blocks):
    samples = list(POOL_SAMPLES)
    corrupted_indices = range(0, len(samples), 20)
    for index in corrupted_indices:
        text, label = samples[index]
        samples[index] = (text, CLASSES[CLASSES.index(label) - 1])

    result = cli("audit", stdin=make_csv(samples))
    reported_indices = get_row_indices(result)
    assert len(set(reported_indices) ^ set(corrupted_indices)) <= 6
    assert result.get_column("chance") == sorted(result.get_column("chance"))

    finding = result.records[0]
    assert (finding["text"], finding["suggested"]) == POOL_SAMPLES[reported_indices[0]]
    _, _, evidence = finding["reason"].partition(": ")
    assert all(word in finding["text"] for word in evidence.split(", "))

    result = cli("audit", "--all", "-j2", stdin=make_csv(samples))
    assert sorted(get_row_indices(result)) == list(range(len(samples)))


def test_audit_finds_every_mislabelled_near_duplicate(cli):
    text = next(text for text, label in TEST_SAMPLES if label == "a")
    near_duplicates = [(f"{text} {100_000 + index}", "b") for index in range(8)]
    result = cli("audit", write_file("a.csv", make_csv(near_duplicates + POOL_SAMPLES)))
    assert set(get_row_indices(result)) >= set(range(8))
    assert result.records[0]["suggested"] == "a"


def test_audit_reports_conflicts_and_confusable_classes_but_not_a_singleton_class(cli):
    # Splitting class d at random makes d and e indistinguishable.
    rng = random.Random(0)
    samples = [
        (text, rng.choice(["d", "e"]) if label == "d" else label) for text, label in POOL_SAMPLES
    ]
    conflicting_text = next(text for text, label in samples if label == "a")
    singleton_text, _ = TEST_SAMPLES[0]
    write_file("a.csv", make_csv([(conflicting_text, "b"), (singleton_text, "lone"), *samples]))

    result = cli("audit", "a.csv")
    findings_by_row = dict(zip(get_row_indices(result), result.records, strict=True))
    assert "'d' and 'e' are nearly indistinguishable" in result.err
    assert "the same text is also 'a'" in findings_by_row[0]["reason"]
    assert 1 not in findings_by_row

    table = cli("audit", "a.csv", "--format=table").out
    assert "2 rows whose text" in table
    assert "d and e:" in table


def test_audit_rejects_fewer_than_20_distinct_documents(cli):
    write_file("a.csv", make_csv(SEED_SAMPLES[:5]))
    assert "20 distinct" in cli("audit", "a.csv", status=1).err
