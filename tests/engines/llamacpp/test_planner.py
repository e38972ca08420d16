"""Plans for real dimensions on paper devices, and what holds for any footprint."""

from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.hollow_models import MODELS
from benchmarks.plans import GIB, HOST, paper_gpu, paper_survey
from gateway import GatewayError
from gateway.engines.llamacpp.loading.planner import Footprint, Gpu, Layer, Pool, make_plan
from gateway.engines.memory import Memory


@pytest.fixture(scope="module")
def surveys(tmp_path_factory):
    folder = tmp_path_factory.mktemp("hollow")
    return {name: paper_survey(folder, name) for name in MODELS}


def planned(found, *gpus, host=HOST, gpu_layers=None):
    return make_plan(found.footprint, found.pools, list(gpus), host, gpu_layers)


def test_the_dry_run_gives_the_sizes_that_the_dimensions_imply(surveys):
    def total(name, field):
        return sum(getattr(layer, field) for layer in surveys[name].footprint.layers)

    assert total("Qwen3-0.6B", "cell") == pytest.approx(28 * 8 * 128 * 2 * 2, rel=1e-4)
    assert total("Qwen3.5-27B", "cell") == pytest.approx(16 * 4 * 256 * 2 * 2, rel=1e-4)
    assert total("Qwen3.5-27B", "state") == pytest.approx(48 * 4 * (128 * 6144 + 3 * 10_240), 1e-4)
    assert total("Qwen3-30B-A3B", "experts") == 48 * 3 * 128 * 768 * 2048 * 144 // 256
    assert all(found.footprint.compute > 10**7 for found in surveys.values())
    assert surveys["Qwen3-VL-8B"].footprint.companions > 10**9


@pytest.mark.parametrize(
    ("name", "gigabytes", "layers", "has_cpu_experts"),
    [
        *(("Qwen3-0.6B", size, "all", False) for size in (8, 16, 24)),
        ("Qwen3-30B-A3B", 8, "all", True),
        ("Qwen3-30B-A3B", 16, "all", True),
        ("Qwen3-30B-A3B", 24, "all", False),
        *(("Qwen3-VL-8B", size, "all", False) for size in (8, 16, 24)),
        ("Qwen3.5-27B", 8, "some", False),
        ("Qwen3.5-27B", 16, "some", False),
        ("Qwen3.5-27B", 24, "all", False),
    ],
)
def test_a_device_takes_what_it_has_room_for(surveys, name, gigabytes, layers, has_cpu_experts):
    plan = planned(surveys[name], gpu := paper_gpu(gigabytes))
    assert 0 < plan.on_gpus[0] <= gpu.usable
    assert (plan.cpu_layers == 0) == (layers == "all")
    assert bool(plan.cpu_expert_layers) == has_cpu_experts
    assert plan.pool.cells >= 8192
    if layers == "some" or has_cpu_experts:
        assert plan.on_gpus[0] > 0.9 * gpu.usable
        assert plan.shortfall > 0


def test_metal_gets_its_scratch_only_where_it_is_cheap(surveys):
    small = surveys["Qwen3-0.6B"]
    tight, roomy = (planned(small, paper_gpu(size, is_metal=True)) for size in (8, 48))
    assert (tight.pool.gathers_rows, roomy.pool.gathers_rows) == (False, True)
    assert roomy.on_gpus[0] - tight.on_gpus[0] == pytest.approx(16_384 * 33 * 8 * 128 * 4, 1e-3)
    assert (tight.pool.cells, tight.shortfall) == (16_384, 0)


def test_metal_gathers_in_f16_whatever_the_cells_are(tmp_path):
    def scratch(**keys):
        found = paper_survey(tmp_path, "Qwen3-0.6B", **keys)
        plain, metal = (planned(found, paper_gpu(96, is_metal=each)) for each in (False, True))
        return metal.on_gpus[0] - plain.on_gpus[0]

    assert scratch(kv_type="q8_0") == pytest.approx(scratch(), 1e-3)
    assert scratch(pooling="last") == pytest.approx((8192 + 256) * 33 * 8 * 128 * 4, 1e-3)


def test_keys_that_are_set_win(tmp_path):
    found = paper_survey(tmp_path, "Qwen3.5-27B", kv_tokens=40_000, parallel=8)
    plan = planned(found, paper_gpu(8), gpu_layers=60)
    assert (plan.pool.cells, plan.pool.parallel, plan.layers) == (40_000, 8, [60])


def test_a_second_device_takes_the_rest(surveys):
    plan = planned(surveys["Qwen3.5-27B"], paper_gpu(16), paper_gpu(16))
    assert (plan.cpu_layers, plan.layers[0] > plan.layers[1] > 0) == (0, True)


def test_a_model_that_fits_nowhere_is_refused_with_the_numbers(surveys):
    large, laptop = surveys["Qwen3-30B-A3B"], Memory(6 * GIB, 8 * GIB)
    numbers = r"needs 1\d\.\d GB of main memory beside 7\.\d GB .* has 8\.6 GB.* weights take 17\.2"
    with pytest.raises(GatewayError, match=numbers):
        planned(large, paper_gpu(8), host=laptop)
    assert planned(large, host=laptop, gpu_layers=0).on_host > laptop.total, "it may be paged"


def test_a_tight_machine_gets_a_smaller_pool(surveys):
    small = surveys["Qwen3-0.6B"]
    best = planned(small)
    lean = planned(small, host=Memory(best.on_host - 1000, HOST.total))
    assert (best.pool.cells, lean.pool.cells, lean.shortfall) == (16_384, 12_288, 1000)


SIZES = st.integers(0, 1000)
LAYERS = st.builds(Layer, st.integers(1, 1000), SIZES, st.integers(0, 3), st.integers(0, 20))
FOOTPRINTS = st.builds(
    Footprint, st.lists(LAYERS, min_size=2, max_size=12), SIZES, st.just(0), SIZES, SIZES, SIZES
)
MEMORIES = st.integers(0, 20_000).map(lambda size: Memory(size, 20_000))
GPUS = st.lists(st.builds(Gpu, MEMORIES, st.booleans(), st.booleans()), max_size=3)
POOLS = [Pool(200, 4, 16, 2), Pool(200, 4, 5), Pool(100, 4, 5)]


@given(FOOTPRINTS, GPUS)
def test_no_device_is_overfilled_and_nothing_is_left_out(footprint, gpus):
    plan = make_plan(footprint, POOLS, gpus, HOST)
    assert sum(plan.layers) + plan.cpu_layers == len(footprint.layers)
    for gpu, size, count in zip(gpus, plan.on_gpus, plan.layers, strict=True):
        assert size <= gpu.usable if count else size == 0
    pool = plan.pool
    own = [
        n.weights + n.experts + n.cell * pool.cells + n.state * pool.states
        for n in footprint.layers
    ]
    assert plan.memory >= sum(own) + footprint.embeddings + footprint.companions + footprint.compute


@given(FOOTPRINTS, MEMORIES, st.integers(0, 10_000))
def test_more_room_never_offloads_less(footprint, memory, more):
    gpus = [Gpu(memory), Gpu(replace(memory, free=memory.free + more))]
    before, after = (make_plan(footprint, POOLS, [gpu], HOST) for gpu in gpus)
    assert after.layers >= before.layers
    assert after.shortfall <= before.shortfall
