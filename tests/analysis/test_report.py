"""The `report` command: class prevalence, its changes, and grouping by a column."""

from unittest import mock

import pytest

import mnbcli
from mnbcli.analysis import prevalence_accumulator
from tests.analysis.tickets import (
    CLASS_NAMES,
    generate_noisy_tickets,
    write_ticket_model,
    write_unlabelled_tickets,
)
from tests.helpers import SAMPLE_DATA_DIRECTORY, make_csv, write_file


@pytest.fixture
def ticket_model():
    """Write `model.joblib`, trained on noisy tickets."""
    write_ticket_model()


def run_report(cli, *arguments):
    """Run `report` with `arguments`, and return its JSON object."""
    (report,) = cli("report", *arguments, "--format", "jsonl").objects
    return report


def get_estimates_by_label(report):
    """Return {label: prevalence estimate} for a report, or for one of its groups."""
    return {estimate["label"]: estimate for estimate in report["classes"]}


@pytest.mark.parametrize("class_sizes", [(1200, 600, 200), (300, 700, 1000)])
def test_prevalence_estimate_is_more_accurate_than_counting_predictions(
    cli, ticket_model, class_sizes
):
    document_count = sum(class_sizes)
    report = run_report(cli, write_unlabelled_tickets("new.csv", class_sizes))
    estimates = get_estimates_by_label(report)

    counting_error = 0
    estimation_error = 0
    covering_interval_count = 0
    for class_name, size in zip(CLASS_NAMES, class_sizes, strict=True):
        estimate = estimates[class_name]
        true_prevalence = size / document_count
        counting_error += abs(estimate["answers"] / document_count - true_prevalence)
        estimation_error += abs(estimate["share"] - true_prevalence)
        if estimate["low"] <= true_prevalence <= estimate["high"]:
            covering_interval_count += 1

    assert estimation_error < counting_error / 2
    assert covering_interval_count >= 2
    assert sum(estimates[name]["share"] for name in CLASS_NAMES) == pytest.approx(1, abs=1e-5)


def generate_tickets_with_short_class(seed):
    """Return samples in which the texts of "tech" are a quarter as long as the others."""
    return [
        (text if label == "tech" else " ".join([text] * 4), label)
        for text, label in generate_noisy_tickets((1500, 400, 100), seed)
    ]


def test_prevalence_of_class_with_short_texts_is_not_underestimated():
    """Its probabilities are biased, because one calibration is shared by all classes."""
    model = mnbcli.train(generate_tickets_with_short_class(seed=0), alpha=300)
    texts = [text for text, _ in generate_tickets_with_short_class(seed=1)]

    prevalences = [estimate.share for estimate in mnbcli.report(model, texts).classes]

    assert prevalences == pytest.approx([0.75, 0.2, 0.05], abs=0.02)


def test_labelled_rows_are_counted_by_label_instead_of_prediction(cli, ticket_model):
    rows = [("billinga billingb", "TECH")] * 3 + [("billinga", "legal")]

    estimates = get_estimates_by_label(run_report(cli, write_file("known.csv", make_csv(rows))))

    assert [estimates["tech"][key] for key in ("low", "share", "high")] == [0.75] * 3
    assert estimates["billing"]["share"] == 0


def test_rows_with_blank_text_are_skipped(cli, ticket_model):
    header = ("text", "town")
    rows = [(text, "x") for text, _ in generate_noisy_tickets((20, 20, 60))]
    blank_rows = [("", "x"), (" ", "x")] * 40
    expected = run_report(cli, write_file("survey.csv", make_csv(rows, header)))

    report = run_report(cli, write_file("survey.csv", make_csv(rows + blank_rows, header)))

    assert report == expected
    assert report["documents"] == 100


def test_report_is_identical_for_any_job_count_and_matches_api(cli, ticket_model, tiny_blocks):
    path = write_unlabelled_tickets("new.csv", (100, 50, 50))

    report = run_report(cli, path, "--jobs", 1)

    assert run_report(cli, path, "--jobs", 2) == report
    api_report = mnbcli.report(mnbcli.load("model.joblib"), mnbcli.read(path))
    api_prevalences = {estimate.label: estimate.share for estimate in api_report.classes}
    cli_prevalences = {estimate["label"]: estimate["share"] for estimate in report["classes"]}
    assert api_prevalences == pytest.approx(cli_prevalences, abs=1e-5)


def test_against_flags_only_significant_changes(cli, ticket_model):
    baseline_path = write_unlabelled_tickets("earlier.csv", (1200, 600, 200), seed=2)

    unchanged_path = write_unlabelled_tickets("same.csv", (1200, 600, 200))
    report = run_report(cli, unchanged_path, "--against", baseline_path)
    assert not any(estimate["changed"] for estimate in report["classes"])

    shifted_path = write_unlabelled_tickets("grown.csv", (1000, 500, 500))
    report = run_report(cli, shifted_path, "--against", baseline_path)
    assert get_estimates_by_label(report)["tech"]["changed"]


def test_multilabel_prevalences_can_sum_to_more_than_one(cli):
    training_path = SAMPLE_DATA_DIRECTORY / "tagged.csv"
    cli("train", training_path, "--multi-label", "--label-column", "tags")
    texts = mnbcli.read(training_path, label_column="tags").texts
    path = write_file("new.txt", "\n".join(texts))

    estimates = run_report(cli, path, "--input-format", "lines")["classes"]

    assert sum(estimate["share"] for estimate in estimates) > 1
    for estimate in estimates:
        assert 0 <= estimate["low"] <= estimate["share"] <= estimate["high"] <= 1


@pytest.mark.parametrize("date_template", ["2026-0{}-17 10:30", "17.0{}.2026", "{}/17/2026"])
def test_dates_are_grouped_by_period_and_compared_with_previous(cli, ticket_model, date_template):
    class_sizes_by_month = {1: (600, 300, 100), 2: (600, 300, 100), 3: (300, 200, 500)}
    rows = [
        (text, date_template.format(month))
        for month, class_sizes in class_sizes_by_month.items()
        for text, _ in generate_noisy_tickets(class_sizes, seed=month)
    ]
    path = write_file("dated.csv", make_csv(rows, ("text", "Opened")))

    groups = run_report(cli, path, "--by", "opened", "--period", "month")["groups"]

    assert [group["value"] for group in groups] == ["2026-01", "2026-02", "2026-03"]
    change_flags = [get_estimates_by_label(group)["tech"].get("changed") for group in groups]
    assert change_flags == [None, False, True]


def test_dates_with_month_names_are_parsed(cli, ticket_model):
    path = write_file("dated.csv", "text,day\nbillinga,3 Jan 2026\ntechb,9 Apr 2026 10:30\n")

    groups = run_report(cli, path, "--by", "day", "--period", "quarter")["groups"]

    assert [group["value"] for group in groups] == ["2026-Q1", "2026-Q2"]


def test_ambiguous_day_and_month_order_is_rejected(cli, ticket_model):
    path = write_file("dated.csv", "text,day\nbillinga,03/04/2026\ntechb,05/06/2026\n")

    assert "day-first or month-first" in cli("report", path, "--by", "day", status=1).err


def test_group_keys_ignore_case_and_surrounding_whitespace(cli, ticket_model):
    path = write_file("towns.csv", "text,town\nbillinga,Oslo\ntechb, oslo\ntechc,Rome\ntechd,\n")

    groups = run_report(cli, path, "--by", "town")["groups"]

    group_sizes = {group["value"].lower(): group["documents"] for group in groups}
    assert group_sizes == {"oslo": 2, "rome": 1, "": 1}
    # One record per class, for the three groups and for the total.
    assert len(cli("report", path, "--by", "town").records) == 4 * len(CLASS_NAMES)


def test_em_runs_once_per_group_size_and_not_per_group(ticket_model):
    texts = [text for text, _ in generate_noisy_tickets((300, 300, 300))]
    # There are 300 groups of one row, and 300 of two rows.
    rows = [(text, f"shop {index % 600}") for index, text in enumerate(texts)]
    path = write_file("shops.csv", make_csv(rows, ("text", "shop")))
    estimate = prevalence_accumulator.estimate_prevalence

    with mock.patch.object(prevalence_accumulator, "estimate_prevalence", wraps=estimate) as spy:
        report = mnbcli.report(mnbcli.load("model.joblib"), mnbcli.read(path), by="shop")

    assert len(report.groups) == 600
    # The whole input, the groups of each size, and the two sizes of their complements.
    assert [len(call.args[0]) for call in spy.call_args_list] == [1, 300, 300, 2]


def test_group_estimate_equals_that_of_its_rows_alone(cli, ticket_model):
    texts = [text for text, _ in generate_noisy_tickets((20, 20, 10))]
    rows = [(text, f"shop {index % 4}") for index, text in enumerate(texts)]
    path = write_file("shops.csv", make_csv(rows, ("text", "shop")))

    for group in run_report(cli, path, "--by", "shop")["groups"]:
        group_rows = [row for row in rows if row[1] == group["value"]]
        expected = run_report(cli, write_file("shop.csv", make_csv(group_rows, ("text", "shop"))))
        for estimate in group["classes"]:
            del estimate["changed"], estimate["before"]
        assert group["classes"] == expected["classes"]


def test_missing_group_column_error_names_the_by_option(cli, trained):
    path = write_file("a.csv", "text,month\nthe team won,May\n")

    message = cli("report", path, "--by", "quarter", status=1).err

    assert "to --by" in message
