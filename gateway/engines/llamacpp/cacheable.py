"""What the cache tiers must know of a model: the size of its cells, and what they depend on."""

import glob
import hashlib
import re
from pathlib import Path

import llama_cpp

from gateway.decoding.copier import Cacheable
from gateway.engines.llamacpp.context import LlamaContext
from gateway.engines.llamacpp.description import Description
from gateway.scheduling.plan import Span, Truncate
from gateway.scheduling.tier import Block, BlockSizes
from gateway.weights.prepare import ModelFiles


def cacheable(
    described: Description, context: LlamaContext, backend: str, files: ModelFiles
) -> Cacheable:
    entry, model = described.entry, described.model
    facts = [
        llama_cpp.__version__,
        backend,
        entry.kv_type,
        _versions(model.path),
        (_versions(files.projector), entry.image_max_tokens) if files.projector else None,
        _versions(files.lora) if files.lora else None,
    ]
    return Cacheable(hashlib.sha256(repr(facts).encode()).hexdigest()[:32], _sizes(context))


def _versions(path: Path) -> list[tuple[str, int, int, int]]:
    """Of a file and its other shards. To hash them would take longer than to load them."""
    shards = re.sub(r"-\d{5}-of-(?=\d{5}\.gguf$)", "-?????-of-", glob.escape(path.name))
    files = {str(file.resolve()): file.stat() for file in sorted(path.parent.glob(shards))}
    return [(name, s.st_size, s.st_mtime_ns, s.st_ctime_ns) for name, s in files.items()]


def _sizes(context: LlamaContext) -> BlockSizes:
    """Slot 0 is used, and left empty."""
    context.forward([Span(0, [0, 0], outputs=1)])
    state, one, two = (len(context.save(0, Block("", tokens=[0] * count))) for count in range(3))
    context.edit(Truncate(0, 0))
    return BlockSizes(cell=two - one, state=state)
