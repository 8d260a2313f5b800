"""Check that a wheel, the source distribution and a git URL install and run the README's examples.

Each case has a new virtual environment outside the checkout. The source is a clone of HEAD, so
uncommitted changes are not tested. The requirements are downloaded once, for all cases.
"""

import argparse
import re
import shutil
import subprocess
import sys
import tarfile
import time
import tomllib
import venv
import zipfile
from pathlib import Path
from typing import NamedTuple

from benchmarks.harness import ENVIRONMENT, enter_temporary_directory
from benchmarks.markdown import print_row, print_table_header

PROJECT_ROOT = Path(__file__).resolve().parent.parent
CLONE_DIRECTORY = Path("clone")
EXAMPLE_PATTERN = re.compile(r"(?ms)^```sh\n(.*?)^```")
COMPILER_VARIABLES = "CC", "CFLAGS", "LDSHARED"
# The only programs on PATH in a case without a compiler. pip runs git.
PROGRAMS_WITHOUT_COMPILER = "git", "sh", "uname"
BUILD_SDIST_SCRIPT = "from setuptools import build_meta; build_meta.build_sdist('../dist')"


class Case(NamedTuple):
    """The kind of requirement to install, and whether the system's compiler is on PATH."""

    source_kind: str
    has_compiler: bool


CASES = {
    "wheel": Case("wheel", has_compiler=False),
    "sdist": Case("sdist", has_compiler=True),
    "git": Case("git", has_compiler=True),
    "sdist-no-compiler": Case("sdist", has_compiler=False),
    "git-no-compiler": Case("git", has_compiler=False),
}


def run_command(*arguments, environment=ENVIRONMENT, working_directory=None):
    """Run the command and return its stdout. Exit with its output if it fails."""
    result = subprocess.run(
        arguments,
        cwd=working_directory,
        env=environment,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
    )
    if result.returncode:
        sys.exit(f"{arguments} failed:\n{result.stdout[-5000:]}{result.stderr[-5000:]}")
    return result.stdout


def create_environment(name):
    """Create the virtual environment `name`, without pip, and return its interpreter."""
    venv.create(name, symlinks=True)
    return Path(name, "bin/python").absolute()


def run_pip(python, *arguments, environment=ENVIRONMENT):
    """Run pip for the interpreter `python`, with only the downloaded requirements."""
    pip_variables = {
        "PIP_NO_INDEX": "1",
        "PIP_FIND_LINKS": str(Path("downloads").absolute()),
        # A cached wheel would replace the build that is being tested.
        "PIP_NO_CACHE_DIR": "1",
        "PIP_COMPILE": "0",
        # zig's cache would hide the time of its first run.
        "ZIG_GLOBAL_CACHE_DIR": str(python.parent.parent / "zig-cache"),
    }
    command = [sys.executable, "-m", "pip", "--python", python, *arguments]
    run_command(*command, environment=environment | pip_variables)


def build_distributions():
    """Download the requirements. Return the paths of a new sdist, and of its wheel."""
    settings = tomllib.loads((CLONE_DIRECTORY / "pyproject.toml").read_text())
    build_requirements = settings["build-system"]["requires"]
    requirements = [*build_requirements, *settings["project"]["dependencies"], "ziglang"]
    run_command(sys.executable, "-m", "pip", "wheel", "--wheel-dir", "downloads", *requirements)
    python = create_environment("builder")
    run_pip(python, "install", *build_requirements)
    run_command(python, "-B", "-c", BUILD_SDIST_SCRIPT, working_directory=CLONE_DIRECTORY)
    [sdist_path] = Path("dist").glob("*.tar.gz")
    run_pip(python, "wheel", "--no-deps", "--wheel-dir", "dist", sdist_path)
    [wheel_path] = Path("dist").glob("*.whl")
    return sdist_path, wheel_path


def check_distributions(sdist_path, wheel_path):
    """Exit if a distribution has missing or generated files, or the build wrote outside build/."""
    with tarfile.open(sdist_path) as sdist, zipfile.ZipFile(wheel_path) as wheel:
        sdist_names = [name.partition("/")[2] for name in sdist.getnames()]
        wheel_names = wheel.namelist()
    errors = [f"The sdist contains {name}." for name in sdist_names if name.endswith((".c", ".so"))]
    errors += [f"The wheel contains {name}." for name in wheel_names if name.endswith(".c")]
    for path in CLONE_DIRECTORY.glob("mnbcli/kernels/[a-z]*.py"):
        stem = f"mnbcli/kernels/{path.stem}"
        if f"{stem}.py" not in sdist_names:
            errors.append(f"The sdist lacks {stem}.py.")
        if not any(name.startswith(f"{stem}.") and name.endswith(".so") for name in wheel_names):
            errors.append(f"The wheel lacks the extension {stem}.")
    status = run_command("git", "-C", CLONE_DIRECTORY, "status", "--porcelain", "--ignored")
    changed_paths = [line[3:] for line in status.splitlines()]
    errors += [f"The build wrote {path}." for path in changed_paths if path != "build/"]
    if errors:
        sys.exit("\n".join(errors))


def create_case_variables(python, has_compiler):
    """Return the environment variables of a case whose interpreter is `python`."""
    excluded_names = "MNBCLI_MODEL", "PYTHONPATH", *COMPILER_VARIABLES
    variables = {name: value for name, value in ENVIRONMENT.items() if name not in excluded_names}
    if has_compiler:
        return variables | {"PATH": f"{python.parent}:{variables['PATH']}"}
    for program in PROGRAMS_WITHOUT_COMPILER:
        python.with_name(program).symlink_to(shutil.which(program))
    return variables | {"PATH": str(python.parent)}


def check_installation(name, requirement, has_compiler):
    """Install `requirement`, run the README's examples, and print the time of each step."""
    python = create_environment(name)
    environment = create_case_variables(python, has_compiler)
    start_time = time.perf_counter()
    run_pip(python, "install", requirement, environment=environment)
    installed_time = time.perf_counter()
    working_directory = Path(name, "examples")
    shutil.copytree(CLONE_DIRECTORY / "sample_data", working_directory / "sample_data")
    examples = EXAMPLE_PATTERN.findall((CLONE_DIRECTORY / "README.md").read_text())
    assert examples, "README.md has no sh block"
    for script in examples:
        run_command(
            "sh", "-ec", script, environment=environment, working_directory=working_directory
        )
    example_seconds = time.perf_counter() - installed_time
    print_row(name, f"{installed_time - start_time:.0f}", f"{example_seconds:.0f}")
    shutil.rmtree(name)


def main():
    """Run the checks, and print their times. Exit with an error at the first failure."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=CASES, default=list(CASES))
    options = parser.parse_args()
    with enter_temporary_directory():
        start_time = time.perf_counter()
        run_command("git", "clone", "--quiet", PROJECT_ROOT, CLONE_DIRECTORY)
        sdist_path, wheel_path = build_distributions()
        check_distributions(sdist_path, wheel_path)
        print(f"Built and checked the distributions in {time.perf_counter() - start_time:.0f} s.")
        requirements = {
            "wheel": wheel_path,
            "sdist": sdist_path,
            "git": f"git+{CLONE_DIRECTORY.absolute().as_uri()}",
        }
        print_table_header("Installation", "case", "install, s", "examples, s")
        for name in options.only:
            case = CASES[name]
            check_installation(name, requirements[case.source_kind], case.has_compiler)


if __name__ == "__main__":
    main()
