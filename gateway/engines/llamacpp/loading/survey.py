"""All that can be known of an entry before it loads. What cannot load is refused here."""

import logging
import os
import re
from contextlib import closing
from dataclasses import dataclass, replace

import llama_cpp

from gateway.config.entry import ModelEntry
from gateway.config.ollama import HUB_ADVICE, OLLAMA_PREFIX
from gateway.engines.adapter import ModelDetails
from gateway.engines.llamacpp.context import ContextSize
from gateway.engines.llamacpp.description import Description
from gateway.engines.llamacpp.devices import Device
from gateway.engines.llamacpp.draft_model import draft_memory
from gateway.engines.llamacpp.header import GgufHeader, read_header
from gateway.engines.llamacpp.kernels.binding import PACKED_KINDS
from gateway.engines.llamacpp.loading.dry_run import Buffers, dry_run
from gateway.engines.llamacpp.loading.lora import lora_memory
from gateway.engines.llamacpp.loading.planner import Footprint, Layer, Pool
from gateway.engines.llamacpp.model import EXPERTS, LlamaModel
from gateway.engines.llamacpp.retrieval.embedder import embedding_params
from gateway.engines.llamacpp.retrieval.vocabulary import own_tokenizer_memory
from gateway.engines.llamacpp.vision.projector import Projector
from gateway.errors import GatewayError
from gateway.weights.prepare import ModelFiles
from gateway.weights.sampling import recommended_sampling

PROCESS_BYTES = 80 * 10**6
BYTES_A_VOCABULARY_TOKEN = 700  # its tokenizers
F16_OVER_Q8_0 = 64 / 34  # the bytes of 32 values
OLLAMAS_ARCHITECTURES = {"gptoss", "qwen25vl", "mllama", "olmo3", "glm4moelite", "glmocr"}
OLLAMAS_TENSORS = ("v.", "mm.", "a.", "mtp.")
RECURRENT = re.compile(r"ssm_|shortconv|time_mix")
NO_GATHERING = "LLAMA_KV_ROWS_DISABLE"

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Survey:
    files: ModelFiles
    details: ModelDetails
    footprint: Footprint
    pools: list[Pool]
    is_repacked: bool
    is_packable: bool
    """Whether the model has weights of a type that the gateway's kernels multiply."""
    projector: Projector | None


def survey(entry: ModelEntry, files: ModelFiles, device: Device, *, offloaded: bool) -> Survey:
    if device.backend == "metal":
        gather_rows(False)  # the planner counts that scratch, for each pool
    header = read_header(files.model)
    if entry.source.startswith(OLLAMA_PREFIX):
        _check_not_ollamas_own(header)
    model = LlamaModel(
        files.model,
        [device],
        None,
        lambda _: None,
        header_only=True,
        chat_template=files.chat_template,
    )
    with closing(model):
        described = Description(entry, model)
        projector = _projector(described, files)
        files = files if projector else replace(files, projector=None)
        buffers, outputs = _buffers(described, projector, offloaded=offloaded)
        pools = [_embedder_pool(described)] if described.pooling else described.pools(buffers.state)
        companions = projector.memory if projector else 0
        companions += lora_memory(files.lora, header) if files.lora else 0
        draft, gathered = draft_memory(files.draft, described, pools[0]) if files.draft else (0, 0)
        to_f16 = F16_OVER_Q8_0 if entry.kv_type == "q8_0" and not described.pooling else 1
        layers, embeddings, tied = _layers(header, model.layers - 1, buffers)
        process = PROCESS_BYTES + model.vocabulary_size * (BYTES_A_VOCABULARY_TOKEN + 4 * outputs)
        process += own_tokenizer_memory(model)
        details = ModelDetails(
            weights=files.label,
            context=described.context,
            architecture=model.architecture,
            trained_context=model.trained_context,
            capabilities=described.capabilities(sees=bool(files.projector)),
            sampling=recommended_sampling(model.metadata),
            family=described.dialect.family.name if described.dialect else None,
            tool_format=described.dialect.tool_format if described.dialect else None,
            tokenizer=model.tokenizer_config,
        )
    footprint = Footprint(
        layers,
        embeddings,
        tied,
        buffers.compute,
        process,
        companions + draft,
        to_f16,
        int(gathered * to_f16),
    )
    is_packable = any(tensor.kind in PACKED_KINDS for tensor in header.tensors.values())
    return Survey(files, details, footprint, pools, model.is_repacked, is_packable, projector)


def gather_rows(wanted: bool) -> None:
    """Switch the gathering of KV rows on or off, for contexts that are made from now on."""
    if wanted:
        os.environ.pop(NO_GATHERING, None)
    else:
        os.environ[NO_GATHERING] = "1"


def _check_not_ollamas_own(header: GgufHeader) -> None:
    """Refuse a layout that Ollama translates as it loads, and that llama.cpp does not read."""
    architecture = header.metadata.get("general.architecture")
    if architecture in OLLAMAS_ARCHITECTURES:
        cause = f"its architecture is {architecture}"
    elif any(name.startswith(OLLAMAS_TENSORS) for name in header.tensors):
        cause = "it packs a vision, audio or draft model into the language model's file"
    else:
        return
    raise GatewayError(f"only Ollama's own engine can load it, since {cause}. {HUB_ADVICE}")


def _embedder_pool(described: Description) -> Pool:
    params = embedding_params(described, threads=1)
    return Pool(params.n_ctx, described.entry.parallel, params.n_seq_max)


def _buffers(
    described: Description, projector: Projector | None, *, offloaded: bool
) -> tuple[Buffers, int]:
    """Return the buffers of the largest pool, and the most rows of logits in a step."""
    model = described.model
    if described.pooling:
        return dry_run(model, embedding_params(described, threads=1)), 0
    (pool, *_) = described.pools(state_bytes=0)
    limits = described.limits(replace(pool, rewind_depth=described.can_draft), offloaded=offloaded)
    image_tokens = projector.batch_tokens if projector else 0
    size = ContextSize.of(pool, limits, described.entry.kv_type, image_tokens)
    encodes = llama_cpp.llama_model_has_encoder(model.handle)
    if encodes or not (buffers := dry_run(model, size.params(threads=1))).has_memory:
        raise GatewayError("it generates no text. If it is an embedding model, set pooling")
    return buffers, size.outputs


def _projector(described: Description, files: ModelFiles) -> Projector | None:
    """Read and check the projector. Skip an unsuitable one, unless the entry named it."""
    if not files.projector:
        return None
    entry = described.entry
    try:
        projector = Projector(files.projector, read_header(files.projector), entry.image_max_tokens)
        projector.check(described.model)
    except GatewayError as error:
        if not files.projector_was_found:
            raise
        logger.warning("%s takes no images: %s", entry.id, error)
        return None
    return projector


def _layers(header: GgufHeader, count: int, buffers: Buffers) -> tuple[list[Layer], int, int]:
    """Return the layers, the bytes of the input embeddings, and the bytes of their tied copy."""
    weights, experts, recurrent = [0] * (count + 1), [0] * (count + 1), set()
    embeddings = 0
    for name, tensor in header.tensors.items():
        if not (block := re.match(r"blk\.(\d+)\.", name)):
            if name.startswith(("output", "cls")):
                weights[count] += tensor.size
            else:
                embeddings += tensor.size
        elif (index := int(block[1])) < count:  # later ones predict ahead, and are not loaded
            (experts if re.search(EXPERTS, name) else weights)[index] += tensor.size
            if RECURRENT.search(name):
                recurrent.add(index)
    words = header.tensors.get("token_embd.weight")
    tied = words.size if words and "output.weight" not in header.tensors else 0
    recurrent = recurrent or set(range(count))
    attending = set(range(count)) - recurrent or recurrent
    layers = [
        Layer(
            weights[index],
            experts[index],
            cell=buffers.cell / len(attending) if index in attending else 0,
            state=buffers.state / len(recurrent) if index in recurrent else 0,
        )
        for index in range(count)
    ]
    return [*layers, Layer(weights[count] + tied)], embeddings, tied
