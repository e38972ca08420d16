"""Plans a load, carries it out, and proves it with a pass through all that was loaded."""

import logging
import re
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace

from msgspec import structs

from gateway.chat.prompt.builder import PromptBuilder
from gateway.config.entry import ModelEntry
from gateway.engines.adapter import ModelDetails
from gateway.engines.cores import usable_cores
from gateway.engines.llamacpp.cacheable import cacheable, file_versions
from gateway.engines.llamacpp.context import ContextSize, LlamaContext
from gateway.engines.llamacpp.description import Description
from gateway.engines.llamacpp.devices import Device, Kind
from gateway.engines.llamacpp.draft_model import DraftDescription, DraftModel
from gateway.engines.llamacpp.generator import Generator
from gateway.engines.llamacpp.kernels.binding import InstructionSet
from gateway.engines.llamacpp.kernels.choice import switch_on
from gateway.engines.llamacpp.loading.planner import Gpu, LoadPlan, affordable_cells, make_plan
from gateway.engines.llamacpp.loading.survey import Survey, gather_rows
from gateway.engines.llamacpp.model import LlamaModel
from gateway.engines.llamacpp.retrieval.embedder import Embedder
from gateway.engines.llamacpp.retrieval.vocabulary import vocabulary_of
from gateway.engines.llamacpp.vision.encoder import Vision
from gateway.engines.llamacpp.vocabulary import LlamaVocabulary
from gateway.engines.memory import Memory, host_memory
from gateway.errors import GatewayError
from gateway.progress import Report, in_units
from gateway.runtime.runner import Span, Truncate

RETRIES, RETRY_SHARE = 2, 0.85  # of the device memory that the failed plan took
CPU_PROOF_TOKENS = 4  # a CPU allocates nothing more for a larger pass, and would take long
OUT_OF_MEMORY = re.compile(r"alloc|out of memory|failed to decode", re.IGNORECASE)

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Loaded:
    details: ModelDetails
    described: Description
    vocabulary: LlamaVocabulary
    prompts: PromptBuilder | None
    runner: Generator | Embedder
    resources: ExitStack


def plan_details(entry: ModelEntry, surveyed: Survey, devices: list[Device]) -> ModelDetails:
    gpus = _gpus(devices)
    plan = make_plan(surveyed.footprint, surveyed.pools, gpus, host_memory(), entry.gpu_layers)
    return _details(surveyed, plan, devices)


def load(entry: ModelEntry, surveyed: Survey, devices: list[Device], report: Report) -> Loaded:
    """Load the entry, retrying with a smaller plan if a device has less room than it reported."""
    gpus, retries = _gpus(devices), RETRIES if entry.gpu_layers is None else 0
    while True:
        plan = make_plan(surveyed.footprint, surveyed.pools, gpus, host_memory(), entry.gpu_layers)
        if gpus and not any(plan.layers):
            free = " + ".join(in_units(gpu.memory.free) for gpu in gpus)
            raise GatewayError(f"not one layer fits in the {free} free on {devices[0].backend}")
        logger.info("%s: %s: %s", entry.id, surveyed.details.weights, plan)
        try:
            return _carry_out(entry, surveyed, plan, devices, report)
        except (GatewayError, RuntimeError) as error:
            if not (gpus and retries and OUT_OF_MEMORY.search(str(error))):
                raise
            logger.warning("%s: that did not fit: %s", entry.id, error)
        gpus, retries = list(map(_tighter, gpus, plan.on_gpus)), retries - 1


def _gpus(devices: list[Device]) -> list[Gpu]:
    """Describe the GPUs for the planner. One that reports no memory is given the machine's."""
    return [
        Gpu(
            memory if (memory := device.memory()).total else host_memory(),
            device.shares_host_memory,
            is_metal=device.backend == "metal",
        )
        for device in devices
        if device.kind != Kind.CPU
    ]


def _tighter(gpu: Gpu, planned: int) -> Gpu:
    if not planned:
        return gpu
    margin = gpu.memory.free - gpu.usable
    return replace(gpu, memory=Memory(margin + int(RETRY_SHARE * planned), gpu.memory.total))


def _details(surveyed: Survey, plan: LoadPlan, devices: list[Device]) -> ModelDetails:
    used = _in_use(plan, devices) or devices
    cells = affordable_cells(surveyed.footprint, plan, _gpus(devices), host_memory())
    return structs.replace(
        surveyed.details,
        affordable_context=cells or None,
        device=", ".join(device.description for device in used),
        offloaded_layers=sum(plan.layers),
        cpu_layers=plan.cpu_layers if plan.layers else 0,
        cpu_expert_layers=plan.cpu_expert_layers,
        memory=plan.memory,
        host_memory=plan.memory if devices[0].shares_host_memory else plan.on_host,
        shortfall=plan.shortfall,
        plan=str(plan),
    )


def _in_use(plan: LoadPlan, devices: list[Device]) -> list[Device]:
    return [device for device, count in zip(devices, plan.layers, strict=False) if count]


def _carry_out(
    entry: ModelEntry, surveyed: Survey, plan: LoadPlan, devices: list[Device], report: Report
) -> Loaded:
    details, files = _details(surveyed, plan, devices), surveyed.files
    devices, layers = _in_use(plan, devices) or devices, [count for count in plan.layers if count]
    threads, first = entry.threads or usable_cores(), devices[0]
    if first.backend == "metal":
        gather_rows(plan.pool.gathers_rows)
    mapped, packed_for = _mapping_and_packing(entry, surveyed, plan, switch_on(entry))
    versions = file_versions(files)
    with ExitStack() as stack:
        model = LlamaModel(
            files.model,
            devices,
            layers,
            report,
            cpu_experts=plan.cpu_experts,
            mapped=mapped,
            packed_for=packed_for,
            chat_template=files.chat_template,
        )
        stack.callback(model.close)
        if files.lora:
            model.load_lora(files.lora)
        described, vocabulary = Description(entry, model), vocabulary_of(model)
        if described.pooling:
            embedder = stack.enter_context(closing(Embedder(described, vocabulary, threads)))
            embedder.prove(None if layers else CPU_PROOF_TOKENS)
            return Loaded(details, described, vocabulary, None, embedder, stack.pop_all())

        prompts = draft = None
        if template := model.chat_template():
            prompts = PromptBuilder(template, vocabulary, described.context)
        if vision := _vision(entry, surveyed, model, first, threads):
            stack.callback(vision.close)
            vision.prove(offloaded=bool(layers))
        elif surveyed.projector:
            details = structs.replace(details, capabilities=described.capabilities(sees=False))
        if files.draft:
            guesser = LlamaModel(
                files.draft, [first], None, report, mapped=mapped, packed_for=packed_for
            )
            stack.callback(guesser.close)
            draft = DraftModel(DraftDescription(guesser, described, plan.pool), threads)
            stack.callback(draft.close)
        limits = described.limits(plan.pool, offloaded=bool(layers))
        image_tokens = surveyed.projector.batch_tokens if surveyed.projector else 0
        size = ContextSize.of(plan.pool, limits, entry.kv_type, image_tokens)
        context = LlamaContext(model, size, threads, vision.encoded if vision else None)
        stack.callback(context.close)
        _prove(
            context, min(limits.max_num_batched_tokens if layers else CPU_PROOF_TOKENS, size.cells)
        )

        cached = None
        if described.caches_prefixes:
            cached = cacheable(described, context, first.backend, files, versions)
        runner = Generator(
            described, context, size, limits, vocabulary, prompts, vision, draft, cached
        )
        stack.callback(runner.close)
        details = structs.replace(details, caches_prefixes=described.caches_prefixes)
        return Loaded(details, described, vocabulary, prompts, runner, stack.pop_all())


def _mapping_and_packing(
    entry: ModelEntry, surveyed: Survey, plan: LoadPlan, isa: InstructionSet | None
) -> tuple[bool, InstructionSet | None]:
    """Decide whether to map the file, and which instruction set, if any, to pack its weights for.

    A CPU is quickest on packed weights in its own memory, but only mapped ones can be paged.
    """
    if entry.gpu_layers is not None:
        mapped = True
    elif surveyed.is_repacked:  # by llama.cpp, so they would be resident twice
        mapped = False
    else:
        mapped = bool(any(plan.layers) or plan.shortfall)
    if not (isa and surveyed.is_packable):
        return mapped, None
    if mapped and plan.on_host > host_memory().free:
        logger.warning("%s: memory is short, so its weights stay mapped, which is slower", entry.id)
        return True, None
    return mapped and any(plan.layers), isa  # a GPU still loads its layers from the mapping


def _vision(
    entry: ModelEntry, surveyed: Survey, model: LlamaModel, device: Device, threads: int
) -> Vision | None:
    """Load the projector. Skip one that proves unsuitable, unless the entry named it."""
    try:
        return Vision(surveyed.projector, model, device, threads) if surveyed.projector else None
    except GatewayError as error:
        if not surveyed.files.projector_was_found or OUT_OF_MEMORY.search(str(error)):
            raise
        logger.warning("%s takes no images: %s", entry.id, error)
        return None


def _prove(context: LlamaContext, tokens: int) -> None:
    """Run two trial passes, because Metal reports a failed pass only with the next one."""
    for count in (tokens, 1):
        context.forward([Span(0, [0] * count, outputs=1)])
        context.edit(Truncate(0, 0))
