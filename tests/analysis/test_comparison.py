"""`evaluate --against`, the paired comparison of two models."""

import shutil

from tests.analysis.tickets import generate_noisy_tickets, write_ticket_model
from tests.helpers import make_csv, write_file


def test_difference_is_significant_for_weaker_model_and_zero_for_copy(cli):
    write_ticket_model()
    shutil.copy("model.joblib", "copy.joblib")
    few_samples = generate_noisy_tickets((6, 6, 6), seed=3)
    cli("train", write_file("few.csv", make_csv(few_samples)), "-m", "weak.joblib")
    test_samples = generate_noisy_tickets((600, 300, 100), seed=4)
    path = write_file("test.csv", make_csv(test_samples))

    comparison = cli("evaluate", path, "--against", "weak.joblib", "--format", "jsonl").objects[0]
    assert comparison["accuracy_low"] < comparison["accuracy"] < comparison["accuracy_high"]
    difference = comparison["difference"]
    assert 0 < comparison["difference_low"] < difference < comparison["difference_high"]
    assert comparison["significant"]
    assert comparison["compared"] <= len(test_samples)

    comparison = cli("evaluate", path, "--against", "copy.joblib", "--format", "jsonl").objects[0]
    assert (comparison["difference"], comparison["significant"]) == (0, False)
