"""Runs the property tests in kernels/tests: under the sanitizers, and on other CPUs under qemu."""

import platform
import shutil
import subprocess
import sys

import pytest

from build_kernels import FOLDER, build
from gateway.engines.llamacpp.kernels.binding import LIBRARY, install

SOURCES = sorted((FOLDER / "tests").glob("*.cpp"))
WARNINGS = ["-Wall", "-Wextra", "-Wshadow", "-Werror"]
SANITIZERS = ["-O1", "-fsanitize=address,undefined", "-fno-sanitize-recover=all"]


def needs(*programs):
    missing = [program for program in programs if not shutil.which(program)]
    return pytest.mark.skipif(bool(missing), reason=f"it needs {' and '.join(missing)}")


def instruction_sets_passed(*command):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout.split()


@pytest.fixture(scope="module")
def sanitized(tmp_path_factory):
    program = tmp_path_factory.mktemp("kernels") / "kernel_tests"
    build(program, SOURCES, WARNINGS + SANITIZERS)
    return program


@pytest.mark.parametrize(
    ("subject", "seeds"), [("products", 120), ("attention", 80), ("cell_groups", 100)]
)
def test_each_instruction_set_agrees_with_float64(sanitized, subject, seeds):
    expected = [isa.name for isa in install().instruction_sets]
    if subject == "products" and expected == ["neon"]:
        pytest.skip("NEON has no products")
    assert instruction_sets_passed(sanitized, subject, 0, seeds) == expected


@needs("aarch64-linux-gnu-g++", "qemu-aarch64")
def test_neon_attention_agrees_with_float64(tmp_path):
    program = tmp_path / "kernel_tests"
    flags = [*WARNINGS, "-static", "-Wno-psabi"]
    build(program, SOURCES, flags, compiler="aarch64-linux-gnu-g++", machine="aarch64")
    assert instruction_sets_passed("qemu-aarch64", program, "attention", 0, 60) == ["neon"]


@needs("qemu-x86_64")
@pytest.mark.skipif(platform.machine() != "x86_64", reason="the library is for another CPU")
@pytest.mark.parametrize(("cpu", "best"), [("Nehalem", "None"), ("Haswell", "b'avx2'")])
def test_an_older_cpu_is_offered_only_what_it_can_run(cpu, best):
    script = f"""
import ctypes
name = ctypes.CDLL({str(LIBRARY)!r}).kernels_isa_name
name.restype = ctypes.c_char_p
print(name(0))"""
    command = "qemu-x86_64", "-cpu", cpu, sys.executable, "-S", "-c", script
    assert instruction_sets_passed(*command) == [best]
