"""Compare mnbcli with bogofilter on the SpamAssassin public corpus."""

import shutil
import sys

from benchmarks.harness import create_argument_parser, enter_temporary_directory
from benchmarks.mail.classification import benchmark_classification
from benchmarks.mail.corpus import extract_messages
from benchmarks.mail.online_learning import benchmark_online_learning
from benchmarks.mail.throughput import check_filter_round_trip


def main():
    """Run the benchmark, and print its results."""
    parser = create_argument_parser(__doc__, uses_baselines=False)
    parser.add_argument("--quick", action="store_true", help="print only the first table")
    options = parser.parse_args()
    if not shutil.which("bogofilter"):
        sys.exit("bogofilter is not installed.")
    with enter_temporary_directory():
        message_paths = extract_messages(options.corpora)
        benchmark_classification(message_paths)
        if not options.quick:
            benchmark_online_learning(message_paths)
            check_filter_round_trip(message_paths, training_directory="train")


if __name__ == "__main__":
    main()
