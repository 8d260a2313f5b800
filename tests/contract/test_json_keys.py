"""The keys of every JSON record, at every depth, in order."""

import pytest

from tests.contract.json_structure import describe_keys

# Each entry has command lines, and the keys that all of them write. See `describe_keys`.
CASES = [
    (
        [
            "predict malformed.jsonl --skip-bad -m {plain}",
            "predict malformed.jsonl --skip-bad -m {tuned}",
        ],
        """
        $: id label confidence status log_probs
        $.log_probs: *
        """,
    ),
    (
        [
            "predict malformed.jsonl --skip-bad -m {multi_label}",
            "predict malformed.jsonl --skip-bad -m {multi_label_tuned}",
        ],
        """
        $: id labels confidence status chances log_probs
        $.chances: *
        $.log_probs: *
        """,
    ),
    (
        ["explain malformed.jsonl --skip-bad -m {plain}"],
        """
        $: id label confidence status log_probs runner_up base words unknown_words log_likelihoods
            log_coefficient
        $.log_probs: *
        $.base: *
        $.words[]: word count contributions
        $.words[].contributions: *
        $.log_likelihoods: *
        $: id label confidence status log_probs runner_up base words unknown_words
        """,
    ),
    (
        ["explain malformed.jsonl --skip-bad -m {tuned}"],
        """
        $: id label confidence status log_probs runner_up base words unknown_words
        $.log_probs: *
        $.base: *
        $.words[]: word count contributions
        $.words[].contributions: *
        """,
    ),
    (
        [
            "explain malformed.jsonl --skip-bad -m {multi_label}",
            "explain malformed.jsonl --skip-bad -m {multi_label_tuned}",
        ],
        """
        $: id labels verdicts confidence status log_probs base words unknown_words
        $.verdicts: *
        $.verdicts.*: chance threshold
        $.log_probs: *
        $.base: *
        $.words[]: word count contributions
        $.words[].contributions: *
        """,
    ),
    (
        ["predict single.csv -m {plain} --model-id --keep region --top 1"],
        """
        $: id label confidence status model kept log_probs
        $.kept: *
        $.log_probs: *
        """,
    ),
    (
        ["predict multi.csv -m {multi_label} --model-id --keep tags"],
        """
        $: id labels confidence status model chances kept log_probs
        $.chances: *
        $.kept: *
        $.log_probs: *
        """,
    ),
    (["predict valid.jsonl -m {plain} --brief"], "$: id label confidence status"),
    (
        [
            "predict valid.jsonl -m {plain} --annotate --model-id",
            "predict valid.jsonl -m {multi_label} --annotate --model-id",
        ],
        """
        $: text mnb_label mnb_confidence mnb_status mnb_first mnb_second mnb_model
        """,
    ),
    (
        ["evaluate single.csv -m {plain}", "evaluate single.csv -m {tuned}"],
        """
        $: documents accuracy baseline_accuracy macro_f1 calibration_error no_evidence unsure learnt
            accuracy_low accuracy_high classes unknown_labels confusion calibration thresholds
            class_thresholds mistakes
        $.classes: *
        $.classes.*: documents precision recall f1
        $.confusion: *
        $.confusion.*: *
        $.calibration[]: low high documents confidence accuracy
        $.thresholds[]: min_confidence answered accuracy
        $.class_thresholds: *
        $.class_thresholds.*[]: threshold caught false_alarms recall precision
        $.mistakes[]: confidence id label predicted text
        """,
    ),
    (
        ["evaluate multi.csv -m {multi_label}", "evaluate multi.csv -m {multi_label_tuned}"],
        """
        $: documents accuracy baseline_accuracy macro_f1 calibration_error no_evidence unsure learnt
            accuracy_low accuracy_high micro_f1 precision_at_1 classes unknown_labels confusion
            calibration thresholds class_thresholds mistakes
        $.classes: *
        $.classes.*: documents precision recall f1
        $.confusion: *
        $.confusion.*: *
        $.calibration[]: low high documents confidence accuracy
        $.thresholds[]: min_confidence answered accuracy
        $.class_thresholds: *
        $.class_thresholds.*[]: threshold caught false_alarms recall precision
        $.mistakes[]: confidence id label predicted text
        """,
    ),
    (
        [
            "report single.csv -m {plain}",
            "report single.csv -m {tuned}",
            "report multi.csv -m {multi_label}",
            "report multi.csv -m {multi_label_tuned}",
        ],
        """
        $: documents estimated_accuracy unknown_words classes
        $.classes[]: label answers share low high quotes
        """,
    ),
    (
        ["evaluate single.csv -m {plain} --against {tuned}"],
        """
        $: documents accuracy baseline_accuracy macro_f1 calibration_error no_evidence unsure learnt
            accuracy_low accuracy_high compared other_accuracy difference difference_low
            difference_high significant classes unknown_labels confusion calibration thresholds
            class_thresholds mistakes
        $.classes: *
        $.classes.*: documents precision recall f1
        $.confusion: *
        $.confusion.*: *
        $.calibration[]: low high documents confidence accuracy
        $.thresholds[]: min_confidence answered accuracy
        $.class_thresholds: *
        $.class_thresholds.*[]: threshold caught false_alarms recall precision
        $.mistakes[]: confidence id label predicted text
        """,
    ),
    (
        ["evaluate multi.csv -m {multi_label} --against {multi_label_tuned}"],
        """
        $: documents accuracy baseline_accuracy macro_f1 calibration_error no_evidence unsure learnt
            accuracy_low accuracy_high compared other_accuracy difference difference_low
            difference_high significant micro_f1 precision_at_1 classes unknown_labels confusion
            calibration thresholds class_thresholds mistakes
        $.classes: *
        $.classes.*: documents precision recall f1
        $.confusion: *
        $.confusion.*: *
        $.calibration[]: low high documents confidence accuracy
        $.thresholds[]: min_confidence answered accuracy
        $.class_thresholds: *
        $.class_thresholds.*[]: threshold caught false_alarms recall precision
        $.mistakes[]: confidence id label predicted text
        """,
    ),
    (
        ["report single.csv -m {plain} --by region"],
        """
        $: documents estimated_accuracy unknown_words classes groups
        $.classes[]: label answers share low high quotes
        $.groups[]: value documents estimated_accuracy unknown_words classes
        $.groups[].classes[]: label answers share low high quotes changed before
        """,
    ),
    (
        ["report single.csv -m {plain} --against partial.csv"],
        """
        $: documents estimated_accuracy unknown_words classes
        $.classes[]: label answers share low high quotes changed before
        """,
    ),
    (
        ["inspect -m {plain}", "inspect -m {unvalidated}", "inspect -m {semi_supervised}"],
        """
        $: id documents guessed vocabulary_size alpha estimated_accuracy estimated_accuracy_new
            estimated_accuracy_repeats estimated_macro_f1 baseline_accuracy tuned calibrated pruned
            exact_labels ngrams binary stop_words openings fragments keep_markup word_rules numbers
            columns classes
        $.columns: texts label id features
        $.classes: *
        $.classes.*: documents prior total_words top_words
        """,
    ),
    (
        ["inspect -m {tuned}"],
        """
        $: id documents guessed vocabulary_size alpha estimated_accuracy estimated_accuracy_new
            estimated_accuracy_repeats estimated_macro_f1 baseline_accuracy tuned calibrated pruned
            exact_labels ngrams binary stop_words openings fragments keep_markup word_rules
            short_text triples numbers columns classes
        $.columns: texts label id features
        $.classes: *
        $.classes.*: documents prior total_words top_words
        """,
    ),
    (
        ["inspect -m {multi_label}"],
        """
        $: id documents guessed vocabulary_size alpha estimated_accuracy estimated_accuracy_new
            estimated_accuracy_repeats estimated_macro_f1 baseline_accuracy multi_label
            without_labels estimated_micro_f1 tuned calibrated pruned exact_labels ngrams binary
            stop_words openings fragments keep_markup word_rules numbers columns classes
        $.columns: texts label id features
        $.classes: *
        $.classes.*: documents prior total_words top_words threshold
        """,
    ),
    (
        ["inspect -m {multi_label_tuned}"],
        """
        $: id documents guessed vocabulary_size alpha estimated_accuracy estimated_accuracy_new
            estimated_accuracy_repeats estimated_macro_f1 baseline_accuracy multi_label
            without_labels estimated_micro_f1 tuned calibrated pruned exact_labels ngrams binary
            stop_words openings fragments keep_markup word_rules short_text numbers columns classes
        $.columns: texts label id features
        $.classes: *
        $.classes.*: documents prior total_words top_words threshold
        """,
    ),
    (
        [
            "inspect -m {plain} --word the",
            "inspect -m {tuned} --word the",
            "inspect -m {multi_label} --word the",
            "inspect -m {multi_label_tuned} --word the",
        ],
        """
        $: word counts probabilities log_probs
        $.counts: *
        $.probabilities: *
        $.log_probs: *
        """,
    ),
    (
        ["vectorize single.csv", "vectorize single.csv -m {tuned}"],
        """
        $: id label counts
        $.counts: *
        """,
    ),
    (
        ["vectorize multi.csv -m {multi_label}"],
        """
        $: id labels counts
        $.counts: *
        """,
    ),
    (
        ["audit single.csv --all", "audit multi.csv --all --multi-label --label-column tags"],
        "$: id label suggested chance reason text",
    ),
    (["audit single.csv --annotate"], "$: text label region mnb_suggested mnb_chance"),
    (["label partial.csv --next 2"], "$: id first second text label"),
    (["themes single.csv --count 2"], "$: label documents share phrases quotes text"),
    (["themes single.csv --count 2 --annotate"], "$: text label region mnb_label"),
]


@pytest.mark.parametrize(
    ("command_line", "expected"),
    [
        pytest.param(command_line, expected, id=command_line)
        for command_lines, expected in CASES
        for command_line in command_lines
    ],
)
def test_json_keys(run_command, command_line, expected):
    records = run_command(f"{command_line} --format jsonl").objects
    assert describe_keys(records).split() == expected.split()
