"""Run each robustness scenario on every corpus, and compare its metrics with their tolerances.

Metrics are in percent or percentage points, and lower is better.
"""

from concurrent.futures import ProcessPoolExecutor
from functools import partial

import numpy as np

from benchmarks.datasets import list_corpus_names
from benchmarks.harness import create_argument_parser
from benchmarks.markdown import print_row, print_table_header
from benchmarks.robustness import data_quality, incremental, noisy_features, prevalence
from benchmarks.robustness.scenario import run_scenario

PROCESS_COUNT = 2
SCENARIOS = {
    "class_imbalance": data_quality.measure_class_imbalance,
    "large_update": incremental.measure_large_update,
    "small_updates": incremental.measure_small_updates,
    "merged_shards": incremental.measure_merged_shards,
    "out_of_distribution": data_quality.measure_out_of_distribution,
    "near_duplicates": data_quality.measure_near_duplicates,
    "conflicting_labels": data_quality.measure_conflicting_labels,
    "tiny_training_set": data_quality.measure_tiny_training_set,
    "error_driven_updates": incremental.measure_error_driven_updates,
    "class_ordered_updates": incremental.measure_class_ordered_updates,
    "representative_updates": incremental.measure_representative_updates,
    "zipf_duplicates": data_quality.measure_zipf_duplicates,
    "reply_threads": data_quality.measure_reply_threads,
    "pseudo_labels": data_quality.measure_pseudo_labels,
    "few_shot_classes": data_quality.measure_few_shot_classes,
    "daily_updates": incremental.measure_daily_updates,
    "log_prefix": noisy_features.measure_log_prefix,
    "unseen_suffix": noisy_features.measure_unseen_suffix,
    "bank_transactions": noisy_features.measure_bank_transactions,
    "feature_columns": noisy_features.measure_feature_columns,
    "prevalence_estimation": prevalence.measure_prevalence_estimation,
    "change_detection": prevalence.measure_change_detection,
    "accuracy_gate": prevalence.measure_accuracy_gate,
}


def print_metric_row(corpus_metrics, corpus_names, include_per_corpus):
    """Print the summary of one metric. `corpus_metrics` has its `Metric` for each corpus."""
    name, _, tolerance = corpus_metrics[0]
    # Adding 0.0 converts -0.0 to 0.0, and integers to floats.
    values = np.round([metric.value for metric in corpus_metrics], 1) + 0.0
    worst_corpus = corpus_names[values.argmax()] if values.max() > 0 else ""
    cells = [
        f"{values.mean():.1f}",
        f"{np.median(values):.1f}",
        values.max(),
        worst_corpus,
        (values <= tolerance).sum(),
    ]
    if include_per_corpus:
        cells.append(" ".join(map(str, values)))
    print_row(name, tolerance, *cells)


def main():
    """Run the benchmark, and print its results."""
    parser = create_argument_parser(__doc__, uses_baselines=False)
    parser.add_argument("--only", nargs="+", choices=SCENARIOS, default=list(SCENARIOS))
    parser.add_argument(
        "--validation-split",
        action="store_true",
        help="evaluate on a split of each training file, for choosing hyperparameters",
    )
    parser.add_argument("--per-corpus", action="store_true", help="list the value of each corpus")
    options = parser.parse_args()

    corpus_names = list_corpus_names(options.corpora)
    column_names = ["tolerance", "mean", "median", "worst", "worst corpus"]
    column_names.append(f"within tolerance, of {len(corpus_names)}")
    print_table_header("Robustness", "metric", *column_names)
    with ProcessPoolExecutor(PROCESS_COUNT) as executor:
        results = {
            name: executor.map(
                partial(run_scenario, scenario, options.corpora, options.validation_split),
                corpus_names,
            )
            for name, scenario in SCENARIOS.items()
            if name in options.only
        }
        for name, metrics_by_corpus in results.items():
            print_row(f"**{name.replace('_', ' ')}**", *[""] * len(column_names))
            for corpus_metrics in zip(*metrics_by_corpus, strict=True):
                print_metric_row(corpus_metrics, corpus_names, options.per_corpus)


if __name__ == "__main__":
    main()
