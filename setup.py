"""Compilation of `mnbcli/kernels/` with Cython. pyproject.toml has all other build settings."""

import os
import shlex
import shutil
import sys
import sysconfig
from pathlib import Path

from Cython.Build import cythonize
from Cython.Compiler import Options
from setuptools import Extension, setup

KERNEL_PACKAGE = "mnbcli.kernels"
# Cython generates this module, which holds the memoryview code that all kernels share.
SHARED_MODULE = f"{KERNEL_PACKAGE}._cython_shared"
IS_SANITIZED = os.environ.get("MNBCLI_SANITIZE") == "1"
ZIG_REQUIREMENT = "ziglang>=0.17.1"


def get_compiler_command() -> list[str]:
    """Return the command with which setuptools would compile."""
    return shlex.split(os.environ.get("CC") or sysconfig.get_config_var("CC"))


def check_python_headers() -> None:
    """Exit with an error message if Python.h, which every extension includes, is missing."""
    header_path = Path(sysconfig.get_path("include"), "Python.h")
    if not header_path.exists():
        sys.exit(
            f"{header_path} is missing. Install Python's development headers "
            f"(python{sysconfig.get_python_version()}-dev on Debian and Ubuntu)."
        )


def select_zig_compiler() -> None:
    """Make setuptools compile and link with the C compiler of the ziglang package."""
    # By default, zig targets the build machine's processor, so a wheel would not be portable.
    options = ["-mcpu=baseline", "-fno-sanitize=undefined"]
    compiler = shlex.join([sys.executable, "-m", "ziglang", "cc", *options])
    link_flags = "-shared -undefined dynamic_lookup" if sys.platform == "darwin" else "-shared"
    os.environ["CC"] = compiler
    os.environ["LDSHARED"] = f"{compiler} {link_flags}"


def create_extensions() -> list[Extension]:
    """Translate every kernel module to C, and return the extensions to compile."""
    # A memoryview is passed by value, and has 24 bytes for each possible dimension.
    Options.buffer_max_dims = 3
    # Fused multiply-add would make floating-point results depend on the processor.
    flags = ["-O3", "-g0", "-ffp-contract=off"]
    if any("gcc" in Path(word).name for word in get_compiler_command()):
        # By default GCC assumes that each bounds check fails one time in ten, so it optimizes the
        # code after many checks for size.
        flags.append("--param=builtin-expect-probability=99")
    if IS_SANITIZED:
        flags += ["-O1", "-g", "-fsanitize=address,undefined", "-fno-sanitize-recover=all"]
        # Python's own flags define signed overflow as wrapping, which UBSan would not report.
        flags += ["-fstrict-overflow", "-fsanitize=float-cast-overflow"]
    sources = {
        f"{KERNEL_PACKAGE}.{path.stem}": path.as_posix()
        for path in sorted(Path("mnbcli/kernels").glob("[a-z]*.py"))
    }
    sources[SHARED_MODULE] = "_cython_shared.c"
    return cythonize(
        [
            Extension(name, [source], extra_compile_args=flags, extra_link_args=flags)
            for name, source in sources.items()
        ],
        build_dir="build/cython",
        shared_utility_qualified_name=SHARED_MODULE,
        compiler_directives={
            "boundscheck": True,
            # A negative index is an error, not an offset from the end.
            "wraparound": False,
            # nonecheck stays off: with it, Cython 3.3 rejects `self.size += 1` without the GIL.
            "initializedcheck": IS_SANITIZED,
            "auto_pickle": False,
            "binding": False,
            "show_performance_hints": False,
        },
    )


check_python_headers()
build_requirements = []
if not shutil.which(get_compiler_command()[0]):
    build_requirements.append(ZIG_REQUIREMENT)
    select_zig_compiler()

setup(
    ext_modules=create_extensions(),
    setup_requires=build_requirements,
    options={"build_ext": {"parallel": os.process_cpu_count()}, "egg_info": {"egg_base": "build"}},
)
