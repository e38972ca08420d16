"""llama.cpp's device registry, and which of its devices a model is put on.

The C API cannot say where a loaded model's layers are, so the backend is known only because the
devices are chosen here and handed to the loader.
"""

import re
from ctypes import CFUNCTYPE, byref, c_char_p, c_int, c_size_t, c_void_p
from dataclasses import dataclass
from enum import IntEnum
from functools import cache

import llama_cpp

from gateway.config.entry import ModelEntry
from gateway.engines.llamacpp import library
from gateway.engines.llamacpp.library import call
from gateway.engines.memory import SHARED_BACKENDS, Memory
from gateway.errors import GatewayError
from gateway.progress import in_units

BACKEND_NAMES = {"mtl": "metal"}  # the other registries' names only need lower case


class Kind(IntEnum):
    """ggml_backend_dev_type."""

    CPU = 0
    DISCRETE_GPU = 1
    INTEGRATED_GPU = 2
    ACCELERATOR = 3  # BLAS or AMX: helps the CPU backend, and holds no layers
    META = 4


@dataclass(frozen=True)
class Device:
    registry: str
    kind: Kind
    description: str
    handle: int

    @property
    def backend(self) -> str:
        name = self.registry.lower().partition("[")[0]  # each RPC server is `RPC[its address]`
        return BACKEND_NAMES.get(name, name)

    @property
    def shares_host_memory(self) -> bool:
        return self.kind == Kind.INTEGRATED_GPU or self.backend in SHARED_BACKENDS

    def memory(self) -> Memory:
        """Return the device's free and total memory, which are both 0 if it reports none."""
        free, total = c_size_t(), c_size_t()
        call("ggml_backend_dev_memory", None, c_void_p(self.handle), byref(free), byref(total))
        return Memory(free.value, total.value)


def devices_for(entry: ModelEntry, backend: str) -> list[Device]:
    backend = "cpu" if entry.gpu_layers == 0 else backend
    if backend == "rpc":
        for address in entry.rpc_servers:
            register_rpc_server(address)
    if not (devices := choose_devices(registered_devices(), backend)):
        raise GatewayError(f"llama.cpp finds no {backend} device")
    return devices


@cache
def register_rpc_server(address: str) -> None:
    library.start()
    if not (rpc := call("ggml_backend_reg_by_name", c_void_p, b"RPC")):
        raise GatewayError("rpc_servers needs llama-cpp-python built with -DGGML_RPC=ON")
    name = b"ggml_backend_rpc_add_server"
    add_server = call("ggml_backend_reg_get_proc_address", c_void_p, c_void_p(rpc), name)
    if not (registry := CFUNCTYPE(c_void_p, c_char_p)(add_server)(address.encode())):
        raise GatewayError(f"the RPC server {address} cannot be reached, or has no device")
    call("ggml_backend_register", None, c_void_p(registry))


def registered_devices() -> list[Device]:
    library.start()
    devices = []
    for index in range(call("ggml_backend_dev_count", c_size_t)):
        handle = c_void_p(call("ggml_backend_dev_get", c_void_p, c_size_t(index)))
        registry = c_void_p(call("ggml_backend_dev_backend_reg", c_void_p, handle))
        device = Device(
            registry=call("ggml_backend_reg_name", c_char_p, registry).decode(),
            kind=Kind(call("ggml_backend_dev_type", c_int, handle)),
            description=call("ggml_backend_dev_description", c_char_p, handle).decode().strip(),
            handle=handle.value or 0,
        )
        devices.append(device)
    return devices


def describe_build() -> list[tuple[str, str]]:
    facts = [("version", llama_cpp.__version__)]
    for device in registered_devices():
        memory = device.memory()
        room = f", {in_units(memory.free)} free of {in_units(memory.total)}"
        facts.append((device.backend, device.description + room * (device.kind != Kind.CPU)))
    report = llama_cpp.llama_print_system_info().decode()
    return [*facts, ("built with", " ".join(re.findall(r"(\w+) = 1\b", report)))]


def backend_order(devices: list[Device]) -> list[str]:
    """Order the backends: RPC, then discrete GPUs, then integrated ones, then the CPU."""
    return list(dict.fromkeys(device.backend for device in _best_first(devices)))


def choose_devices(devices: list[Device], backend: str) -> list[Device]:
    """Return the backend's best kind of device only: an integrated GPU slows a discrete one."""
    offered = [device for device in _best_first(devices) if device.backend == backend]
    return [device for device in offered if device.kind == offered[0].kind]


def _best_first(devices: list[Device]) -> list[Device]:
    kinds = [Kind.DISCRETE_GPU, Kind.INTEGRATED_GPU, Kind.CPU]
    usable = [device for device in devices if device.kind in kinds]
    return sorted(usable, key=lambda device: (device.backend != "rpc", kinds.index(device.kind)))
