"""Compiles `kernels/`: into the package as it is built or installed, and for the tests.

`python build_kernels.py [FLAG ...]` compiles them into this checkout.
"""

import os
import platform
import shlex
import subprocess
import sys
import sysconfig
import tempfile
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

ROOT = Path(__file__).resolve().parent
FOLDER = ROOT / "kernels"
LIBRARY = Path("gateway/engines/llamacpp/kernels/libkernels.so")

PORTABLE = ["attention.cpp", "cell_groups.cpp", "isa.cpp", "packing.cpp", "products.cpp"]
AVX2 = ["-mavx2", "-mfma", "-mf16c"]
AVX512 = [*AVX2, "-mavx512f", "-mavx512bw"]
INSTRUCTION_SETS: dict[str, dict[str, list[str]]] = {
    "x86_64": {
        "avx512_vnni": [*AVX512, "-mavx512vnni"],
        "avx512": AVX512,
        "avx_vnni": [*AVX2, "-mavxvnni"],
        "avx2": AVX2,
    },
    "aarch64": {"neon": []},
}
# With no contraction, a token's result is the same in a tile of any size.
FLAGS = ["-std=c++17", "-O3", "-ffp-contract=off", "-fPIC", "-fvisibility=hidden", "-pthread"]


class BuildError(Exception):
    pass


class KernelsHook(BuildHookInterface[Any]):
    """If the kernels do not compile, the package is built without them, and uses llama.cpp's."""

    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        self._folder = tempfile.TemporaryDirectory()
        editable = version == "editable"
        library = ROOT / LIBRARY if editable else Path(self._folder.name, LIBRARY.name)
        try:
            build_library(library)
        except BuildError as error:
            self.app.display_warning(f"The CPU kernels are left out: {error}")
            return
        if not editable:
            system = sysconfig.get_platform().replace("-", "_").replace(".", "_")
            build_data["force_include"][str(library)] = str(LIBRARY)
            build_data |= {"pure_python": False, "tag": f"py3-none-{system}"}

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        self._folder.cleanup()


def build(
    output: Path,
    sources: Sequence[Path],
    flags: Sequence[str] = (),
    *,
    compiler: str | None = None,
    machine: str | None = None,
) -> None:
    """Compiles the kernels together with `sources`. `flags` are for the linker too."""
    output.unlink(missing_ok=True)  # a failure must not leave an older build in use
    command = [*shlex.split(compiler or os.environ.get("CXX") or "c++"), *FLAGS, *flags]
    machine = machine or platform.machine().replace("arm64", "aarch64")
    if machine not in INSTRUCTION_SETS:
        raise BuildError(f"there are none for {machine}")
    sets = dict(INSTRUCTION_SETS[machine])
    if "avx_vnni" in sets and not _accepts(command, "-mavxvnni"):  # before GCC 11 and Clang 12
        del sets["avx_vnni"]
        command.append("-DWITHOUT_AVX_VNNI")

    units = [[str(path)] for path in (*sources, *(FOLDER / name for name in PORTABLE))]
    loops = str(FOLDER / "simd" / "loops.cpp")
    units += [[loops, f"-DISA={name}", *own] for name, own in sets.items()]
    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(os.cpu_count()) as pool:
        objects = [f"{folder}/{number}.o" for number in range(len(units))]
        steps = [[*command, "-c", *unit, "-o", to] for unit, to in zip(units, objects, strict=True)]
        list(pool.map(_run, reversed(steps)))  # the slowest first
        _run([*command, *objects, "-ldl", "-o", str(output)])


def build_library(output: Path, flags: Sequence[str] = ()) -> None:
    build(output, [FOLDER / "ggml_hook.cpp"], ["-shared", *flags])


def _accepts(command: list[str], flag: str) -> bool:
    try:
        _run([*command, flag, "-E", "-x", "c++", os.devnull])
    except BuildError:
        return False
    return True


def _run(command: list[str]) -> None:
    try:
        done = subprocess.run(command, capture_output=True, text=True)
    except OSError as error:
        raise BuildError(f"the C++ compiler {command[0]} cannot be run: {error.strerror}") from None
    if done.returncode:
        raise BuildError(f"{shlex.join(command)} failed:\n{done.stderr[-4000:]}")


if __name__ == "__main__":
    try:
        build_library(ROOT / LIBRARY, sys.argv[1:])
    except BuildError as error:
        sys.exit(str(error))
