"""Which llama.cpp the install script takes. Nothing is installed here."""

import runpy
import sys
from pathlib import Path
from unittest.mock import patch

import pytest

SCRIPT = runpy.run_path(str(Path(__file__).parents[1] / "scripts/install"))


@pytest.mark.parametrize(
    ("system", "programs", "runtime", "flags", "wheel"),
    [
        ("Darwin arm64", "c++", None, "", "metal"),
        ("Linux x86_64", "c++ nvidia-smi", "libcudart.so.12", "avx2", "cu124"),
        ("Linux x86_64", "c++ nvidia-smi", None, "avx2", "cpu"),
        ("Linux x86_64", "c++", None, "avx2 avx512f", None),
        ("Linux x86_64", "c++", None, "avx", None),
        ("Linux aarch64", "c++", None, "asimd", None),
        ("Linux aarch64", "", None, "asimd", "cpu"),
    ],
)
def test_a_wheel_is_taken_where_it_suits(monkeypatch, system, programs, runtime, flags, wheel):
    monkeypatch.delenv("CXX", raising=False)
    monkeypatch.setattr("platform.system", lambda: system.split()[0])
    monkeypatch.setattr("platform.machine", lambda: system.split()[1])
    monkeypatch.setattr("shutil.which", lambda name: name in programs.split())
    monkeypatch.setattr("ctypes.util.find_library", lambda _: runtime)
    choose = SCRIPT["suitable_wheel"]
    with patch.dict(choose.__globals__, cpu_flags=lambda: set(flags.split())):
        assert choose() == wheel


def test_a_build_shows_its_progress_and_its_failure(capsys):
    build = "print('[1/4] a\\n  [ 50%] b\\nerror: no such header'); exit(1)"
    with pytest.raises(SystemExit, match="no such header"):
        SCRIPT["follow"]([sys.executable, "-c", build], {})
    assert [line.split()[0] for line in capsys.readouterr().err.splitlines()] == ["25%", "50%"]


@pytest.mark.parametrize(
    ("built_for", "flags", "suits"),
    [
        ("AVX2 FMA", "avx2 fma avx512f", True),
        ("AVX2 AVX512 AVX512_VBMI", "avx2 avx512f", False),
        ("SSE3", "avx2", False),
        ("NEON MATMUL_INT8", "asimd", False),
        ("NEON DOTPROD", "", True),  # macOS lists no flags
    ],
)
def test_a_wheel_must_need_nothing_that_this_cpu_lacks(built_for, flags, suits):
    build, check = " | ".join(f"{name} = 1" for name in built_for.split()), SCRIPT["suits_cpu"]
    with patch.dict(
        check.__globals__, cpu_flags=lambda: set(flags.split()), has_compiler=lambda: 1
    ):
        assert check(f"CPU : {build} |") == suits
