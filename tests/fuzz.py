"""Fuzz the kernels: run tests/kernels/ with random seeds, under AddressSanitizer and UBSan.

The tests run on a copy of the project in build/fuzz/, so the extensions of the checkout do not
change. This requires gcc with libasan and libubsan. Arguments other than those below are
passed to pytest.
"""

import argparse
import os
import random
import re
import shlex
import shutil
import subprocess
import sys
import sysconfig
import time
from pathlib import Path

PROJECT_ROOT = Path(__file__).resolve().parent.parent
FUZZ_DIRECTORY = PROJECT_ROOT / "build/fuzz"
COPIED_DIRECTORIES = "benchmarks", "mnbcli", "sample_data", "tests"
COPIED_FILES = "README.md", "pyproject.toml", "setup.py"
TEST_TIMEOUT_SECONDS = 600
PYTEST_OPTIONS = (
    "--quiet",
    "--exitfirst",
    # A sanitizer writes its report to descriptor 2 and aborts, which discards captured output.
    "--capture=sys",
    "--hypothesis-profile=fuzz",
    "--hypothesis-show-statistics",
    # A failed bounds check in a C function with no error value is an unraisable exception.
    "-Werror::pytest.PytestUnraisableExceptionWarning",
    f"--override-ini=faulthandler_timeout={TEST_TIMEOUT_SECONDS}",
    "--override-ini=faulthandler_exit_on_timeout=true",
)
STATISTICS_PATTERN = re.compile(r"(?ms)^=+ Hypothesis Statistics =+$.*?(?=^=|\Z)")
EXAMPLE_COUNT_PATTERN = re.compile(r"(\d+) passing")


def copy_project():
    """Copy the sources with their modification times, so that a rebuild is incremental."""
    for name in COPIED_DIRECTORIES:
        shutil.rmtree(FUZZ_DIRECTORY / name, ignore_errors=True)
        ignore = shutil.ignore_patterns("*.so", "__pycache__")
        shutil.copytree(PROJECT_ROOT / name, FUZZ_DIRECTORY / name, ignore=ignore)
    for name in COPIED_FILES:
        shutil.copy2(PROJECT_ROOT / name, FUZZ_DIRECTORY / name)


def enable_bounds_checks():
    """Override each `boundscheck(False)` in the copied kernels.

    AddressSanitizer does not detect an index outside a view but inside the view's base array.
    """
    for path in FUZZ_DIRECTORY.glob("mnbcli/kernels/*.py"):
        path.write_text(path.read_text().replace("boundscheck(False)", "boundscheck(True)"))
        shutil.copystat(PROJECT_ROOT / path.relative_to(FUZZ_DIRECTORY), path)


def build_sanitized_kernels():
    """Compile the copied kernels with the sanitizers. Exit if that fails."""
    command = [sys.executable, "setup.py", "--quiet", "build_ext", "--inplace"]
    environment = os.environ | {"MNBCLI_SANITIZE": "1"}
    if subprocess.run(command, cwd=FUZZ_DIRECTORY, env=environment).returncode:
        sys.exit("The sanitized build failed.")


def find_compiler_library(file_name):
    """Return the path of the C compiler's runtime library `file_name`."""
    compiler = shlex.split(os.environ.get("CC") or sysconfig.get_config_var("CC"))
    return subprocess.check_output([*compiler, f"-print-file-name={file_name}"], text=True).strip()


def create_test_environment():
    """Return the environment variables with which Python can load the sanitized kernels."""
    # AddressSanitizer intercepts scipy's C++ exceptions only if libstdc++ is loaded at start-up.
    libraries = map(find_compiler_library, ("libasan.so", "libstdc++.so.6"))
    environment = os.environ | {
        "LD_PRELOAD": " ".join(libraries),
        # On abort, faulthandler prints the Python traceback. CPython does not free memory at exit.
        "ASAN_OPTIONS": "abort_on_error=1:detect_leaks=0:allocator_may_return_null=1",
        "UBSAN_OPTIONS": "abort_on_error=1:print_stacktrace=1",
        # Python's allocator has no red zones between objects. numpy's cache of small blocks keeps
        # them, because it reuses a block only for the same size.
        "PYTHONMALLOC": "malloc",
        "PYTHONPATH": str(FUZZ_DIRECTORY),
    }
    environment.pop("PYTHONDONTWRITEBYTECODE", None)
    return environment


def run_round(seed, pytest_arguments, environment):
    """Run the tests with `seed`. Return whether they passed, and the number of passing examples.

    On failure, print pytest's output, which includes any sanitizer report.
    """
    arguments = ["tests/kernels", *PYTEST_OPTIONS, f"--hypothesis-seed={seed}", *pytest_arguments]
    result = subprocess.run(
        [sys.executable, "-m", "pytest", *arguments],
        cwd=FUZZ_DIRECTORY,
        env=environment,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        errors="replace",
    )
    if result.returncode:
        print(STATISTICS_PATTERN.sub("", result.stdout))
    return result.returncode == 0, sum(map(int, EXAMPLE_COUNT_PATTERN.findall(result.stdout)))


def main():
    """Run rounds until one fails or the time has elapsed, and exit with status 1 on failure."""
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument(
        "--minutes", type=float, default=30, help="start no further round after this time"
    )
    parser.add_argument(
        "--seed", type=int, default=random.getrandbits(32), help="the seed of the first round"
    )
    options, pytest_arguments = parser.parse_known_args()
    copy_project()
    enable_bounds_checks()
    build_sanitized_kernels()
    environment = create_test_environment()

    start_time = time.monotonic()
    round_count = 0
    total_example_count = 0
    while True:
        seed = options.seed + round_count
        has_passed, example_count = run_round(seed, pytest_arguments, environment)
        round_count += 1
        total_example_count += example_count
        elapsed_minutes = (time.monotonic() - start_time) / 60
        if not has_passed:
            print(f'To reproduce the failure: make fuzz MINUTES=0 ARGS="--seed {seed}"')
            break
        print(f"Seed {seed}: {example_count:,} examples, {elapsed_minutes:.1f} min", flush=True)
        if elapsed_minutes >= options.minutes:
            break
    print(
        f"{'Passed' if has_passed else 'FAILED'}. Rounds: {round_count}. "
        f"Generated examples: {total_example_count:,}. Minutes: {elapsed_minutes:.1f}."
    )
    sys.exit(0 if has_passed else 1)


if __name__ == "__main__":
    main()
