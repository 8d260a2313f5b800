"""Measure the test accuracy of mnbcli, untuned and tuned, and of its baselines on every corpus."""

from benchmarks.accuracy import labelling, multiclass, multilabel, semi_supervised
from benchmarks.harness import create_argument_parser, enter_temporary_directory

# Each value is a sequence of functions that take the parsed options and print one table each.
BENCHMARKS = {
    "multiclass": (
        multiclass.benchmark_test_accuracy,
        multiclass.benchmark_out_of_scope_rejection,
        multiclass.benchmark_orthography,
    ),
    "multilabel": (multilabel.benchmark_multilabel_f1,),
    "semi_supervised": (
        semi_supervised.benchmark_encoder_distillation,
        semi_supervised.benchmark_zero_shot,
        semi_supervised.benchmark_clustering_with_known_k,
        semi_supervised.benchmark_clustering_with_automatic_k,
    ),
    "few_shot": (labelling.benchmark_few_shot,),
    "active_learning": (labelling.benchmark_active_learning,),
    "label_noise": (labelling.benchmark_label_noise,),
}


def main():
    """Run the benchmark, and print its results."""
    parser = create_argument_parser(__doc__)
    parser.add_argument("--only", nargs="+", choices=BENCHMARKS, default=list(BENCHMARKS))
    parser.add_argument(
        "--seeds", type=int, default=3, help="the number of random label samples in few_shot"
    )
    parser.add_argument(
        "--validation-split",
        action="store_true",
        help="in few_shot, active_learning and label_noise, hold out part of each training file "
        "instead of reading the test file",
    )
    options = parser.parse_args()
    with enter_temporary_directory():
        for name, benchmarks in BENCHMARKS.items():
            if name in options.only:
                for benchmark in benchmarks:
                    benchmark(options)


if __name__ == "__main__":
    main()
