"""The line of JSON that begins a block's file. It tells our files from any others."""

import os
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from io import BufferedReader
from pathlib import Path
from typing import BinaryIO, Literal

import msgspec

from gateway.runtime.kv.tier import block_name

MAX_HEADER_BYTES = 2**21  # the largest image has 16,384 cells, of 80 digits each
MAX_AGE_SECONDS = 7 * 86_400
UNFINISHED = "tmp"  # how a file's name begins while it is written
REFERENCE = "used-"  # begins the name of a header-only file: a conversation's claim on a block


class BlockHeader(msgspec.Struct, frozen=True):
    format: Literal[1, 2]
    parent: str
    start: int
    tokens: list[int]
    size: int
    checksum: int
    expires: float | None = None
    """None in format 1."""
    conversation: str = ""
    person: str = ""

    @property
    def name(self) -> str:
        return block_name(self.parent, self.start, self.tokens)

    def fills(self, file: BinaryIO) -> bool:
        """Return whether the rest of the file, just after this header, has the stated size."""
        return os.fstat(file.fileno()).st_size == file.tell() + self.size


@dataclass(frozen=True)
class BlockFile:
    path: Path
    header: BlockHeader
    size: int
    last_used: float
    is_whole: bool

    @property
    def parent(self) -> Path:
        return self.path.parent / self.header.parent

    @property
    def expires(self) -> float:
        """When the file expires. Format 1 counts from its modification time, that of the write."""
        return self.header.expires or self.last_used + MAX_AGE_SECONDS


def list_blocks(paths: Iterable[Path]) -> list[BlockFile]:
    """List the files that a gateway wrote, whole or not. Any other file is someone else's."""
    files = []
    for path in paths:
        with suppress(OSError), open_block(path) as file:
            if not (header := read_header(file)):
                continue
            is_named = path.name == header.name
            if is_named or path.name.startswith((UNFINISHED, REFERENCE)):
                status, is_whole = os.fstat(file.fileno()), is_named and header.fills(file)
                files.append(BlockFile(path, header, status.st_size, status.st_mtime, is_whole))
    return files


def open_block(path: Path) -> BufferedReader:
    """Open a file without blocking, since a pipe of that name would block for ever."""
    return open(path, "rb", opener=lambda name, flags: os.open(name, flags | os.O_NONBLOCK))


def read_header(file: BinaryIO) -> BlockHeader | None:
    try:
        return msgspec.json.decode(file.readline(MAX_HEADER_BYTES), type=BlockHeader)
    except (msgspec.DecodeError, UnicodeError, RecursionError):
        return None
