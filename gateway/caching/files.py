"""A block as a file: a line of JSON that says what it is, then llama.cpp's own bytes."""

import os
import tempfile
from dataclasses import dataclass
from io import BufferedReader
from pathlib import Path
from typing import BinaryIO, Literal

import msgspec
import numpy as np
from zlib_ng import zlib_ng

from gateway.scheduling.tier import Block, block_name

MAX_HEADER_BYTES = 2**21  # the largest image has 16,384 cells, of 80 digits each


class Header(msgspec.Struct, frozen=True):
    format: Literal[1]
    parent: str
    start: int
    tokens: list[int]
    size: int
    checksum: int


@dataclass(frozen=True)
class Listed:
    path: Path
    header: Header
    last_used: int


def write_block(folder: Path, block: Block, data: memoryview) -> None:
    """Only its owner can read it. A crash may tear it, which the checksum shows."""
    assert block.parent
    checksum = _checksum(block, data)
    header = Header(1, block.parent.name, block.start, block.tokens, len(data), checksum)
    folder.parent.mkdir(0o700, parents=True, exist_ok=True)
    folder.mkdir(0o700, exist_ok=True)
    descriptor, unfinished = tempfile.mkstemp(dir=folder)
    try:
        with os.fdopen(descriptor, "wb") as file:
            file.write(msgspec.json.encode(header) + b"\n")
            file.write(data)
        Path(unfinished).replace(folder / block.name)
    finally:
        Path(unfinished).unlink(missing_ok=True)


def read_block(folder: Path, block: Block) -> memoryview | None:
    """None unless the file is whole, and holds these very tokens."""
    try:
        with _open(folder / block.name) as file:
            header = _header(file, block.name)
            if not header or header.tokens != block.tokens:
                return None
            data = np.empty(header.size, np.uint8).data  # NumPy asks for huge pages
            file.readinto(data)
    except OSError:
        return None
    return data if _checksum(block, data) == header.checksum else None


def list_blocks(folder: Path) -> list[Listed]:
    """The files whose headers are sound. The rest are left to the sweep."""
    listed = []
    for path in folder.glob("*"):
        try:
            with _open(path) as file:
                status = os.fstat(file.fileno())
                header = _header(file, path.name)
            os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))  # this was no use of it
        except OSError:
            continue
        if header:
            listed.append(Listed(path, header, status.st_atime_ns))
    return listed


def _open(path: Path) -> BufferedReader:
    """A pipe of that name would block an ordinary open for ever."""
    return open(path, "rb", opener=lambda name, flags: os.open(name, flags | os.O_NONBLOCK))


def _header(file: BinaryIO, name: str) -> Header | None:
    try:
        header = msgspec.json.decode(file.readline(MAX_HEADER_BYTES), type=Header)
    except (msgspec.DecodeError, UnicodeError, RecursionError):
        return None
    whole = os.fstat(file.fileno()).st_size == file.tell() + header.size
    named = block_name(header.parent, header.start, header.tokens) == name
    return header if whole and named else None


def _checksum(block: Block, data: memoryview) -> int:
    """zlib's own CRC-32 takes three times as long, which is longer than the read."""
    return zlib_ng.crc32(data, zlib_ng.crc32(block.name.encode()))
