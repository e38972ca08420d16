from gateway.engines.llamacpp.devices import (
    Device,
    Kind,
    backend_order,
    choose_devices,
    registered_devices,
)

MACHINE = [
    Device("CPU", Kind.CPU, "processor", 1),
    Device("BLAS", Kind.ACCELERATOR, "Accelerate", 2),
    Device("MTL", Kind.INTEGRATED_GPU, "on the chip", 3),
    Device("Vulkan", Kind.INTEGRATED_GPU, "on the board", 4),
    Device("Vulkan", Kind.DISCRETE_GPU, "first card", 5),
    Device("Vulkan", Kind.DISCRETE_GPU, "second card", 6),
    Device("RPC", Kind.DISCRETE_GPU, "another machine", 7),
]


def test_rpc_comes_before_discrete_then_integrated_gpus_then_the_cpu():
    assert backend_order(MACHINE) == ["rpc", "vulkan", "metal", "cpu"]


def test_a_backend_uses_all_of_its_best_kind_of_device():
    assert [device.handle for device in choose_devices(MACHINE, "vulkan")] == [5, 6]
    assert choose_devices(MACHINE, "cuda") == []


def test_the_real_registry_ends_with_a_described_cpu():
    assert backend_order(registered_devices())[-1] == "cpu"
    assert choose_devices(registered_devices(), "cpu")[0].description
