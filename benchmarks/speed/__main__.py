"""Measure the wall-clock time and memory of mnbcli and its baselines, as whole processes.

Each table is written into docs/benchmarks.md as soon as it is measured.
"""

from functools import partial

from benchmarks.harness import (
    build_mnbcli_command,
    create_argument_parser,
    enter_temporary_directory,
)
from benchmarks.mail import throughput as mail_throughput
from benchmarks.reporting import DOCS_DIRECTORY, describe_machine, run_benchmarks
from benchmarks.speed import interfaces, latency, multilabel, scaling, throughput
from benchmarks.speed.context import SpeedContext

# Each function takes a `SpeedContext` and returns a `ResultTable`.
DEFAULT_BENCHMARKS = {
    "csv": throughput.benchmark_csv,
    "lines": throughput.benchmark_pretokenized_lines,
    "cold_start": latency.benchmark_cold_start,
    "per_document": latency.benchmark_per_document,
    "multilabel": multilabel.benchmark_multilabel_speed,
    "mail": mail_throughput.benchmark_mail_training,
    "tuning": throughput.benchmark_tuning,
    "interfaces": interfaces.benchmark_interfaces,
    "formats": interfaces.benchmark_input_formats,
    "commands": interfaces.benchmark_commands_without_baseline,
    "table": interfaces.benchmark_terminal_table,
    "annotate": interfaces.benchmark_annotation,
    "keystrokes": latency.benchmark_keystroke_latency,
}
SCALING_BENCHMARKS = {
    "input_scaling": scaling.benchmark_input_scaling,
    "row_scaling": scaling.benchmark_row_scaling,
    "class_scaling": scaling.benchmark_class_scaling,
    "many_classes": scaling.benchmark_many_classes,
    "many_labels": multilabel.benchmark_many_labels,
    "mbox": mail_throughput.benchmark_mbox_throughput,
    "alpha": throughput.benchmark_alpha_search,
    "cluster": scaling.benchmark_cluster,
}
BENCHMARKS = DEFAULT_BENCHMARKS | SCALING_BENCHMARKS
QUICK_BENCHMARKS = "csv", "cold_start", "tuning", "table"


def main():
    """Run the selected benchmarks. Exit with status 1 if any failed."""
    parser = create_argument_parser(__doc__)
    parser.add_argument("--rounds", type=int, default=3, help="the number of runs per median")
    parser.add_argument("--only", nargs="+", choices=BENCHMARKS)
    parser.add_argument("--scaling", action="store_true", help=", ".join(SCALING_BENCHMARKS))
    parser.add_argument(
        "--quick",
        action="store_true",
        help=f"print one round of {', '.join(QUICK_BENCHMARKS)}, and write nothing",
    )
    options = parser.parse_args()
    names = SCALING_BENCHMARKS if options.scaling else DEFAULT_BENCHMARKS
    if options.quick:
        names = QUICK_BENCHMARKS
    context = SpeedContext(
        corpora_directory=options.corpora,
        baseline_python=options.baseline_python,
        round_count=1 if options.quick else options.rounds,
        is_quick=options.quick,
    )
    benchmarks = {name: partial(BENCHMARKS[name], context) for name in options.only or names}
    print(describe_machine())
    with enter_temporary_directory():
        # Compile the modules to bytecode, as an installation does.
        build_mnbcli_command("--help").run()
        run_benchmarks(benchmarks, None if options.quick else DOCS_DIRECTORY / "benchmarks.md")


if __name__ == "__main__":
    main()
