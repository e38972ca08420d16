"""llama.cpp's quantizer, for imports."""

import ctypes
import os
import re
from pathlib import Path
from typing import Any

import llama_cpp

from gateway.engines.cores import usable_cores
from gateway.engines.llamacpp import library
from gateway.errors import GatewayError
from gateway.progress import Progress, Report

_TENSOR_BEGUN = re.compile(r"\[ *(\d+)/ *(\d+)\]")


def quantize(source: Path, target: Path, quantization: str, report: Report) -> None:
    library.start()
    size = source.stat().st_size

    def follow(line: str) -> None:
        if counts := _TENSOR_BEGUN.match(line):
            report(Progress("quantizing", size * int(counts[1]) // int(counts[2]), size))

    params = llama_cpp.llama_model_quantize_default_params()
    params.ftype = getattr(llama_cpp, f"LLAMA_FTYPE_MOSTLY_{quantization}")
    params.nthread = usable_cores()
    pointer: Any = ctypes.byref(params)
    with library.listening(follow):
        failed = llama_cpp.llama_model_quantize(os.fsencode(source), os.fsencode(target), pointer)
    if failed:
        raise GatewayError(f"llama.cpp cannot write it as {quantization}: {library.take_errors()}")
