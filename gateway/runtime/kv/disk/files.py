"""A block as a file: a line of JSON that says what it is, then llama.cpp's own bytes."""

import os
import tempfile
from pathlib import Path

import msgspec
import numpy as np
from zlib_ng import zlib_ng

from gateway.runtime.kv.disk.headers import (
    REFERENCE,
    UNFINISHED,
    BlockHeader,
    open_block,
    read_header,
)
from gateway.runtime.kv.tier import Block, block_name
from gateway.runtime.sequence import Origin


def write_block(
    folder: Path, block: Block, data: memoryview, *, expires: float, origin: Origin
) -> None:
    """Write a block's file, readable only by its owner. The checksum reveals a torn write."""
    assert block.parent
    header = BlockHeader(
        format=2,
        parent=block.parent.name,
        start=block.start,
        tokens=block.tokens,
        size=len(data),
        checksum=_checksum(block, data),
        expires=expires,
        conversation=origin.conversation,
        person=origin.person,
    )
    folder.parent.mkdir(0o700, parents=True, exist_ok=True)
    folder.mkdir(0o700, exist_ok=True)
    descriptor, unfinished = tempfile.mkstemp(prefix=UNFINISHED, dir=folder)
    try:
        with os.fdopen(descriptor, "wb") as file:
            file.write(msgspec.json.encode(header) + b"\n")
            file.write(data)
        Path(unfinished).replace(folder / block.name)
    finally:
        Path(unfinished).unlink(missing_ok=True)


def write_reference(folder: Path, block: Block, *, expires: float, origin: Origin) -> None:
    """Note that this origin's text is in the block, whichever request wrote it."""
    header = BlockHeader(
        2, block.name, block.start, [], 0, 0, expires, origin.conversation, origin.person
    )
    name = REFERENCE + block_name(block.name + "".join(origin.subjects), 0, [])
    (folder / name).touch(0o600)
    (folder / name).write_bytes(msgspec.json.encode(header) + b"\n")


def read_block(folder: Path, block: Block) -> memoryview | None:
    """Return the block's data, or None unless its file is whole and holds exactly its tokens."""
    try:
        with open_block(folder / block.name) as file:
            header = read_header(file)
            if not (header and header.name == block.name and header.fills(file)):
                return None
            data = np.empty(header.size, np.uint8).data  # NumPy asks for huge pages
            file.readinto(data)
    except OSError:
        return None
    return data if _checksum(block, data) == header.checksum else None


def _checksum(block: Block, data: memoryview) -> int:
    """Compute a CRC-32 with zlib-ng. zlib's takes three times as long, longer than the read."""
    return zlib_ng.crc32(data, zlib_ng.crc32(block.name.encode()))
