"""What the cache tiers must know of a model: the size of its cells, and what they depend on."""

import hashlib
import secrets
from contextlib import suppress

import llama_cpp

from gateway.engines.llamacpp.context import LlamaContext
from gateway.engines.llamacpp.description import Description
from gateway.runtime.kv.stores import Cacheable
from gateway.runtime.kv.tier import Block, BlockSizes
from gateway.runtime.runner import Span, Truncate
from gateway.weights.prepare import ModelFiles
from gateway.weights.variants import part_names

FileVersions = list[tuple[str, int, int, int, int]]


def file_versions(files: ModelFiles) -> FileVersions:
    """Identify each shard by its stat, since hashing the shards is slower than loading them."""
    versions = []
    for path in filter(None, [files.model, files.projector, files.lora]):
        for name in part_names(path.name):
            with suppress(OSError):  # the load names a file that is missing
                shard = path.with_name(name).resolve()
                s = shard.stat()
                versions.append((str(shard), s.st_ino, s.st_size, s.st_mtime_ns, s.st_ctime_ns))
    return versions


def cacheable(
    described: Description,
    context: LlamaContext,
    backend: str,
    files: ModelFiles,
    before_load: FileVersions,
) -> Cacheable:
    entry = described.entry
    facts = [
        llama_cpp.__version__,
        backend,
        entry.kv_type,
        before_load,
        entry.image_max_tokens if files.projector else None,
    ]
    if file_versions(files) != before_load:  # either version may have been read, so match neither
        facts.append(secrets.token_hex())
    return Cacheable(hashlib.sha256(repr(facts).encode()).hexdigest()[:32], _sizes(context))


def _sizes(context: LlamaContext) -> BlockSizes:
    """Measure the bytes of a saved cell and state. This uses slot 0, and leaves it empty."""
    context.forward([Span(0, [0, 0], outputs=1)])
    state, one, two = (len(context.save(0, Block("", tokens=[0] * count))) for count in range(3))
    context.edit(Truncate(0, 0))
    return BlockSizes(cell=two - one, state=state)
