"""Chooses the pool's size and where each layer goes, from what is free. Pure.

What matters least gives way first: spare room in the pool, then experts, then whole layers.
"""

from dataclasses import dataclass, replace

from gateway.engines.memory import Memory
from gateway.errors import GatewayError
from gateway.progress import in_units

MARGIN, MARGIN_SHARE = 2**30, 1 / 8  # the less of the two is left to the driver and the desktop
SCRATCH_SHARE = 1 / 16  # of a Metal device: the most that quicker attention is worth


@dataclass(frozen=True)
class Layer:
    weights: int
    """The bytes of the layer's weights, without its experts."""
    experts: int = 0
    cell: float = 0
    """The bytes of one token's keys and values."""
    state: float = 0
    """The bytes of one recurrent state."""


@dataclass(frozen=True)
class Footprint:
    """The sizes that a model's files and a dry run give, in bytes."""

    layers: list[Layer]
    """The output layer is the last."""
    embeddings: int
    """The input embeddings, which stay on the CPU."""
    tied: int
    """The part of the output layer that is the embeddings. Only a device needs a copy."""
    compute: int
    """A step's activations, on each device that computes."""
    process: int
    companions: int = 0
    """The projector, the draft model and the LoRA, which go on the first device."""
    to_f16: float = 1
    """How much larger a cell is in F16, in which Metal gathers any type of cell."""
    draft_scratch: int = 0
    """What Metal's gathering takes in the draft model's context."""

    @property
    def weights(self) -> int:
        return self.embeddings + sum(layer.weights + layer.experts for layer in self.layers)


@dataclass(frozen=True)
class Pool:
    cells: int
    parallel: int
    slots: int
    rewind_depth: int = 0
    gathers_rows: bool = True
    """Whether attention first gathers each sequence's own cells. Metal needs scratch for that."""

    @property
    def states(self) -> int:
        """The number of recurrent states, including those of the scratch slot."""
        return (self.slots + 1) * (1 + self.rewind_depth)


@dataclass(frozen=True)
class Gpu:
    memory: Memory
    shares_host_memory: bool = False
    is_metal: bool = False

    @property
    def usable(self) -> int:
        return self.memory.free - min(MARGIN, int(MARGIN_SHARE * self.memory.total))


@dataclass(frozen=True)
class LoadPlan:
    pool: Pool
    layers: list[int]
    """How many layers each GPU has. The first GPU has the model's last layers."""
    cpu_layers: int
    cpu_experts: int
    """The layers below this one have their experts on the CPU."""
    on_gpus: list[int]
    on_host: int
    """In bytes, like `on_gpus` and `shortfall`."""
    shortfall: int = 0

    @property
    def memory(self) -> int:
        return self.on_host + sum(self.on_gpus)

    @property
    def cpu_expert_layers(self) -> int:
        return max(self.cpu_experts - self.cpu_layers, 0)

    def __str__(self) -> str:
        place = f"{in_units(self.on_host)} of main memory"
        if offloaded := sum(self.layers):
            layers = f"{offloaded} of {offloaded + self.cpu_layers} layers offloaded"
            if self.cpu_expert_layers:
                layers += f", {self.cpu_expert_layers} of them with experts on the CPU"
            used = " + ".join(in_units(size) for size in self.on_gpus if size)
            place = f"{layers}; {used} of device memory and {place}"
        return f"{place}; {self.pool.cells:,} KV cells for {self.pool.parallel} streams"


def make_plan(
    footprint: Footprint,
    pools: list[Pool],
    gpus: list[Gpu],
    host: Memory,
    gpu_layers: int | None = None,
) -> LoadPlan:
    """Plan a load with the first of `pools`, given largest first, that fits.

    An explicit `gpu_layers` is obeyed, whether or not it fits.
    """
    planner = _Planner(footprint, gpus, gpu_layers)
    pools = [planner.with_affordable_scratch(pool) for pool in pools]
    roomy = (plan for pool in pools if (plan := planner.whole(pool)))
    chosen = next((plan for plan in roomy if planner.main_memory(plan) <= host.free), None)
    chosen = chosen or planner.split(replace(pools[-1], gathers_rows=not planner.has_metal))

    need = planner.main_memory(chosen)
    if gpu_layers is not None:  # the operator has placed the weights, and may mean them to be paged
        need -= footprint.weights
    if need > host.total:
        raise GatewayError(_fits_nowhere(footprint, chosen, need, host))
    return replace(chosen, shortfall=planner.shortfall(pools[0], host))


def affordable_cells(footprint: Footprint, plan: LoadPlan, gpus: list[Gpu], host: Memory) -> int:
    """Estimate the largest pool that would fit where this plan has its layers."""
    cell = sum(layer.cell for layer in footprint.layers)
    spare = host.free - plan.on_host
    if any(plan.layers):
        spare = sum(gpu.usable for gpu in gpus) - sum(plan.on_gpus)
    return plan.pool.cells + int(max(spare, 0) / cell) if cell else 0


class _Planner:
    def __init__(self, footprint: Footprint, gpus: list[Gpu], gpu_layers: int | None) -> None:
        self._footprint, self._gpus, self._gpu_layers = footprint, gpus, gpu_layers
        count = len(footprint.layers) if gpus else 0
        self._wanted = count if gpu_layers is None else min(gpu_layers, count)
        self.has_metal = any(gpu.is_metal for gpu in gpus)

    def with_affordable_scratch(self, pool: Pool) -> Pool:
        if not self.has_metal:
            return pool
        cheap = self._scratch(pool) <= SCRATCH_SHARE * self._gpus[0].memory.total
        return replace(pool, gathers_rows=cheap and self.whole(pool) is not None)

    def whole(self, pool: Pool, cpu_experts: int = 0) -> LoadPlan | None:
        """Return a plan that offloads every wanted layer, or None if the GPUs lack the room."""
        layers = self._fill(pool, cpu_experts)
        return self._plan(pool, layers, cpu_experts) if sum(layers) == self._wanted else None

    def split(self, pool: Pool) -> LoadPlan:
        """Split the model with the CPU, moving experts first, since a token uses few of them."""
        with_experts = [n + 1 for n, each in enumerate(self._footprint.layers) if each.experts]
        choices = [0, *with_experts]
        for cpu_experts in choices:
            if plan := self.whole(pool, cpu_experts):
                return plan
        layers = self._fill(pool, choices[-1])
        if self._gpu_layers is not None:
            layers = self._in_proportion()
        return self._plan(pool, layers, choices[-1])

    def main_memory(self, plan: LoadPlan) -> int:
        sizes = zip(self._gpus, plan.on_gpus, strict=True)
        return plan.on_host + sum(size for gpu, size in sizes if gpu.shares_host_memory)

    def shortfall(self, pool: Pool, host: Memory) -> int:
        best = self.whole(pool) or self._plan(pool, self._in_proportion(), 0)
        on_gpus = sum(best.on_gpus) - sum(gpu.usable for gpu in self._gpus)
        return max(on_gpus, self.main_memory(best) - host.free, 0)

    def _in_proportion(self) -> list[int]:
        free = [gpu.memory.free + 1 for gpu in self._gpus]
        others = [self._wanted * each // sum(free) for each in free[1:]]
        return [self._wanted - sum(others), *others]

    def _fill(self, pool: Pool, cpu_experts: int) -> list[int]:
        """Return how many layers each GPU holds, filling them in order from the last layer down."""
        sizes = self._layer_sizes(pool, cpu_experts)[::-1][: self._wanted]
        is_split = bool(cpu_experts) or self._wanted < len(self._footprint.layers)
        layers = self._counts(sizes, pool, is_split=is_split)
        return layers if sum(layers) == self._wanted else self._counts(sizes, pool, is_split=True)

    def _counts(self, sizes: list[int], pool: Pool, *, is_split: bool) -> list[int]:
        counts: list[int] = []
        for gpu in self._gpus:
            room = gpu.usable - self._overhead(gpu, pool, not any(counts), is_split)
            count = 0
            for size in sizes[sum(counts) :]:
                if size > room:
                    break
                room, count = room - size, count + 1
            counts.append(count)
        return counts

    def _plan(self, pool: Pool, layers: list[int], cpu_experts: int) -> LoadPlan:
        footprint, sizes = self._footprint, self._layer_sizes(pool, cpu_experts)
        is_split = bool(cpu_experts) or sum(layers) < len(sizes)
        on_gpus: list[int] = []
        for gpu, count in zip(self._gpus, layers, strict=True):
            overhead = self._overhead(gpu, pool, not any(on_gpus), is_split)
            on_gpus.append(overhead + sum(sizes.pop() for _ in range(count)) if count else 0)
        on_host = footprint.process + footprint.embeddings + sum(sizes)
        on_host += sum(layer.experts for layer in footprint.layers[:cpu_experts])
        on_host += footprint.compute if is_split else 0
        on_host += 0 if any(layers) else footprint.companions - footprint.tied
        return LoadPlan(pool, layers, len(sizes), cpu_experts, on_gpus, on_host)

    def _layer_sizes(self, pool: Pool, cpu_experts: int) -> list[int]:
        return [
            layer.weights
            + (layer.experts if index >= cpu_experts else 0)
            + int(layer.cell * pool.cells + layer.state * pool.states)
            for index, layer in enumerate(self._footprint.layers)
        ]

    def _overhead(self, gpu: Gpu, pool: Pool, is_first: bool, is_split: bool) -> int:
        footprint = self._footprint
        size = footprint.compute + (footprint.companions if is_first else 0)
        if is_split:  # for a prompt, the CPU's weights are copied over, a layer at a time
            size += max((each.weights + each.experts for each in footprint.layers[:-1]), default=0)
        return size + (self._scratch(pool) if gpu.is_metal else 0)

    def _scratch(self, pool: Pool) -> int:
        """Return the bytes of Metal's gathering scratch: one layer's cells for every slot."""
        footprint = self._footprint
        cell = max(layer.cell for layer in footprint.layers) * footprint.to_f16
        scratch = int(cell * pool.cells * (pool.slots + 1)) + footprint.draft_scratch
        return scratch if pool.gathers_rows else 0


def _fits_nowhere(footprint: Footprint, plan: LoadPlan, need: int, host: Memory) -> str:
    weights = footprint.weights - footprint.tied
    pool = int(sum(layer.cell for layer in footprint.layers) * plan.pool.cells)
    beside = f" beside {in_units(sum(plan.on_gpus))} on the GPU" if any(plan.layers) else ""
    return (
        f"it needs {in_units(need)} of main memory{beside}, and this machine has "
        f"{in_units(host.total)}. Its weights take {in_units(weights)}, and {plan.pool.cells:,} "
        f"KV cells take {in_units(pool)}. Use a smaller quantization, or a shorter context"
    )
