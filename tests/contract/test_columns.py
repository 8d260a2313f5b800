"""The columns of tabular output, the metric names, the mail headers and the status values."""

import pytest

from tests.helpers import write_file

# Each entry has command lines, and the header row that all of them write.
CASES = [
    (
        ["predict single.csv -m {plain}", "predict single.csv -m {tuned}"],
        "id label confidence status logp:education logp:news logp:sports",
    ),
    (
        ["predict multi.csv -m {multi_label}"],
        """
        id label confidence status logp:billing logp:bug logp:login logp:urgent
        """,
    ),
    (["predict single.csv -m {plain} --brief"], "id label confidence status"),
    (
        ["predict single.csv -m {plain} --model-id --keep region --keep label"],
        """
        id label confidence status model region input:label logp:education logp:news logp:sports
        """,
    ),
    (
        ["predict single.csv -m {plain} --annotate"],
        """
        text label region mnb_label mnb_confidence mnb_status mnb_first mnb_second
        """,
    ),
    (
        ["predict single.csv -m {plain} --annotate --model-id"],
        """
        text label region mnb_label mnb_confidence mnb_status mnb_first mnb_second mnb_model
        """,
    ),
    (
        ["predict multi.csv -m {multi_label} --annotate"],
        "tags text mnb_label mnb_confidence mnb_status mnb_first mnb_second",
    ),
    (
        ["explain valid.jsonl -m {plain}", "explain valid.jsonl -m {multi_label}"],
        "id label confidence status runner_up word count pull",
    ),
    (
        ["evaluate single.csv -m {plain}", "evaluate multi.csv -m {multi_label}"],
        "metric class value",
    ),
    (["evaluate single.csv -m {plain} --mistakes 1"], "metric class value id predicted text"),
    (
        ["report single.csv -m {plain}", "report multi.csv -m {multi_label}"],
        "label answers share low high quotes",
    ),
    (
        ["report single.csv -m {plain} --by region"],
        "value label answers share low high before changed quotes",
    ),
    (
        ["report single.csv -m {plain} --against partial.csv"],
        "label answers share low high before changed quotes",
    ),
    (["inspect -m {plain}", "inspect -m {tuned}"], "class documents prior total_words top_words"),
    (["inspect -m {multi_label}"], "class documents prior total_words top_words threshold"),
    (["inspect -m {plain} --word the"], "word class count probability log_prob"),
    (["vectorize --text goal"], "_id _label goal"),
    (["audit single.csv"], "id label suggested chance reason text"),
    (["audit single.csv --annotate"], "text label region mnb_suggested mnb_chance"),
    (["label partial.csv --next 2"], "id first second text label"),
    (["themes single.csv --count 2"], "label documents share phrases text"),
    (["themes single.csv --count 2 --annotate"], "text label region mnb_label"),
]


@pytest.mark.parametrize(
    ("command_line", "expected"),
    [
        pytest.param(command_line, expected, id=command_line)
        for command_lines, expected in CASES
        for command_line in command_lines
    ],
)
@pytest.mark.parametrize(("output_format", "delimiter"), [("tsv", "\t"), ("csv", ",")])
def test_header_row(run_command, command_line, expected, output_format, delimiter):
    header = run_command(f"{command_line} --format {output_format}").out.splitlines()[0]
    assert header.split(delimiter) == expected.split()


COMMON_METRICS = """
    documents accuracy baseline_accuracy macro_f1 calibration_error no_evidence unsure learnt
    accuracy_low accuracy_high
"""
COMPARISON_METRICS = """
    compared other_accuracy difference difference_low difference_high significant
"""
CLASS_METRICS = """
    documents precision recall f1
    recall_at_0.05 precision_at_0.05 recall_at_0.1 precision_at_0.1 recall_at_0.2 precision_at_0.2
    recall_at_0.3 precision_at_0.3 recall_at_0.5 precision_at_0.5 recall_at_0.7 precision_at_0.7
    recall_at_0.8 precision_at_0.8 recall_at_0.9 precision_at_0.9 recall_at_0.95 precision_at_0.95
    recall_at_0.99 precision_at_0.99 mistake
"""


@pytest.mark.parametrize(
    ("arguments", "additional_metrics"),
    [
        ("single.csv -m {plain}", ""),
        ("single.csv -m {plain} --against {tuned}", COMPARISON_METRICS),
        ("multi.csv -m {multi_label}", "micro_f1 precision_at_1"),
    ],
)
def test_evaluate_metric_names(run_command, arguments, additional_metrics):
    records = run_command(f"evaluate {arguments} --mistakes 1").records
    overall_metrics = [record["metric"] for record in records if not record["class"]]
    class_metrics = dict.fromkeys(record["metric"] for record in records if record["class"])
    assert overall_metrics == COMMON_METRICS.split() + additional_metrics.split()
    assert list(class_metrics) == CLASS_METRICS.split()


def test_mail_header_names(run_command):
    message = "From: a@example.org\nSubject: match\n\nThe team won\n"
    write_file("message.eml", message)
    output = run_command("predict message.eml -m {plain} --input-format mail --annotate").out
    header_names = [line.split(":")[0] for line in output.removesuffix(message).splitlines()]
    assert header_names == ["X-Mnb-Label", "X-Mnb-Confidence", "X-Mnb-Status"]


def test_predict_status_values(run_command):
    texts = ["the team won the match and the coach praised the players", "team school", "zzz"]
    write_file("texts.jsonl", "".join(f'{{"text": "{text}"}}\n' for text in texts) + "{broken\n")
    result = run_command("predict texts.jsonl -m {plain} --skip-bad --min-confidence 0.8")
    assert result.get_column("status") == ["ok", "unsure", "no_evidence", "error"]


def test_multi_label_explain_status_values(run_command):
    command_line = "explain -m {multi_label} --text invoice"
    assert run_command(command_line).get_column("status") == ["ok"]
    assert run_command(f"{command_line} --against login").get_column("status") == ["not_given"]
