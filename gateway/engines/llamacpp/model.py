"""A GGUF file's weights and metadata, loaded onto chosen devices."""

import ctypes
import os
from pathlib import Path
from typing import Any

import llama_cpp

from gateway.chat.prompt.content_parts import PartsTemplate
from gateway.chat.prompt.raw_text import InfillTokens
from gateway.chat.prompt.template import ChatTemplate
from gateway.engines.llamacpp import library
from gateway.engines.llamacpp.devices import Device, Kind
from gateway.engines.llamacpp.header import read_header
from gateway.engines.llamacpp.kernels.binding import InstructionSet, packing
from gateway.engines.llamacpp.window import SEQUENCE_IDS
from gateway.errors import GatewayError
from gateway.progress import Progress, Report
from gateway.weights.keys import SPECIAL_TOKEN_KEYS

EXPERTS = r"ffn_(up|down|gate|gate_up)_(ch)?exps"


class _Override(ctypes.Structure):
    _fields_ = [("pattern", ctypes.c_char_p), ("buffer_type", ctypes.c_void_p)]


class LlamaModel:
    def __init__(
        self,
        path: Path,
        devices: list[Device],
        layers: list[int] | None,
        report: Report,
        *,
        cpu_experts: int = 0,
        mapped: bool = True,
        packed_for: InstructionSet | None = None,
        header_only: bool = False,
        chat_template: str | None = None,
    ) -> None:
        """Load the file. `layers` counts each device's layers, and None offloads them all.

        The first device gets the model's last layers.
        """
        library.start()
        size = path.stat().st_size

        def on_progress(fraction: float, _user_data: ctypes.c_void_p) -> bool:
            report(Progress("loading", int(fraction * size), size))
            return True

        gpus = [device.handle for device in reversed(devices) if device.kind != Kind.CPU]
        # A list that ends in NULL. An empty one is the CPU; no list would let llama.cpp choose.
        self._device_list = (ctypes.c_void_p * (len(gpus) + 1))(*gpus)
        params = llama_cpp.llama_model_default_params()
        params.devices = ctypes.cast(self._device_list, ctypes.c_void_p)
        params.n_gpu_layers = -1
        if layers:
            counts = _with_unused_layers(layers, path)[::-1]
            self._split = (ctypes.c_float * llama_cpp.llama_max_devices())(*counts)
            params.n_gpu_layers, params.tensor_split = sum(counts), self._split
        if cpu_experts:
            self._overrides = _experts_on_cpu(cpu_experts)
            params.tensor_buft_overrides = ctypes.cast(self._overrides, ctypes.c_void_p)
        params.progress_callback = llama_cpp.llama_progress_callback(on_progress)
        params.no_alloc = header_only
        if header_only or not mapped:
            params.load_mode = llama_cpp.LLAMA_LOAD_MODE_NONE
        log: list[str] = []
        with library.listening(log.append), packing(packed_for, embeddings=not gpus):
            handle = llama_cpp.llama_model_load_from_file(os.fsencode(path), params)
        if not handle:
            raise GatewayError(f"llama.cpp cannot read {path}: {library.take_errors()}")

        vocab = llama_cpp.llama_model_get_vocab(handle)
        assert vocab
        self.handle, self.vocab, self.path = handle, vocab, path
        self.vocabulary_size: int = llama_cpp.llama_vocab_n_tokens(vocab)
        self._chat_template = chat_template
        self.is_repacked = any("CPU_REPACK model buffer" in line for line in log)
        """Whether the CPU computes from a rearranged copy of the weights."""
        self.architecture = self.metadata("general.architecture")
        self.trained_context = llama_cpp.llama_model_n_ctx_train(handle)
        self.layers: int = llama_cpp.llama_model_n_layer(handle) + 1  # the output layer counts too
        self.lora: llama_cpp.llama_adapter_lora_p | None = None
        self.is_encoder = self.metadata(f"{self.architecture}.attention.causal") == "false"
        hybrid = llama_cpp.llama_model_is_hybrid(handle)
        recurrent = hybrid or llama_cpp.llama_model_is_recurrent(handle)
        window: int = llama_cpp.llama_model_n_swa(handle)
        self.is_recurrent = recurrent  # a recurrent state cannot be cut back
        self.saves_states = recurrent and not window  # llama.cpp saves the two only as one
        self.window = 0 if recurrent else window
        """The size of a sliding window whose earlier cells are kept, or 0."""
        self.most_slots = SEQUENCE_IDS // (2 if self.window else 1) - 1
        """One sequence id is kept for the scratch slot. With a window, each slot takes two."""

    @property
    def infill_tokens(self) -> InfillTokens | None:
        tokens = InfillTokens(
            prefix=llama_cpp.llama_vocab_fim_pre(self.vocab),
            suffix=llama_cpp.llama_vocab_fim_suf(self.vocab),
            middle=llama_cpp.llama_vocab_fim_mid(self.vocab),
        )
        return None if llama_cpp.LLAMA_TOKEN_NULL in tokens else tokens

    def load_lora(self, path: Path) -> None:
        """Load a LoRA, which applies to the contexts that are opened afterwards."""
        self.lora = llama_cpp.llama_adapter_lora_init(self.handle, os.fsencode(path))
        if not self.lora:
            raise GatewayError(f"llama.cpp cannot read the lora {path}: {library.take_errors()}")

    def open_context(self, params: llama_cpp.llama_context_params) -> llama_cpp.llama_context_p:
        handle: llama_cpp.llama_context_p | None
        handle = llama_cpp.llama_init_from_model(self.handle, params)
        if not handle:
            cause = library.take_errors()
            raise GatewayError(f"no KV pool of {params.n_ctx:,} tokens was made: {cause}")
        if self.lora:
            adapters: Any = (ctypes.c_void_p * 1)(ctypes.cast(self.lora, ctypes.c_void_p))
            adapters = ctypes.cast(adapters, ctypes.POINTER(llama_cpp.llama_adapter_lora_p_ctypes))
            scales = (ctypes.c_float * 1)(1)
            if llama_cpp.llama_set_adapters_lora(handle, adapters, 1, scales):
                raise GatewayError(f"the lora cannot be applied: {library.take_errors()}")
        return handle

    def metadata(self, key: str) -> str | None:
        size = llama_cpp.llama_model_meta_val_str(self.handle, key.encode(), b"", 0)
        if size < 0:
            return None
        buffer = ctypes.create_string_buffer(size + 1)
        llama_cpp.llama_model_meta_val_str(self.handle, key.encode(), buffer, size + 1)
        return buffer.value.decode()

    def setting(self, name: str) -> int:
        """Return the integer under `ARCHITECTURE.name` in the metadata, or 0."""
        return int(self.metadata(f"{self.architecture}.{name}") or 0)

    def token_text(self, token: int, errors: str = "replace") -> str:
        return str(llama_cpp.llama_vocab_get_text(self.vocab, token), errors=errors)

    @property
    def special_tokens(self) -> dict[str, str]:
        # From the file, because llama.cpp makes up an id for a token that the file leaves out.
        return {
            variable: self.token_text(int(token))
            for variable, key in SPECIAL_TOKEN_KEYS.items()
            if (token := self.metadata(key)) and 0 <= int(token) < self.vocabulary_size
        }

    @property
    def tokenizer_config(self) -> dict[str, str]:
        source = self._template_source
        return self.special_tokens | ({"chat_template": source} if source else {})

    @property
    def _template_source(self) -> str | None:
        return self._chat_template or self.metadata("tokenizer.chat_template")

    def chat_template(self) -> ChatTemplate | None:
        if not (source := self._template_source):
            return None
        template = PartsTemplate(source, self.special_tokens)
        if self._chat_template and template.drops_messages:
            raise GatewayError("its chat_template does not write a user's message")
        return template

    def close(self) -> None:
        llama_cpp.llama_model_free(self.handle)


def _with_unused_layers(layers: list[int], path: Path) -> list[int]:
    """Add the file's next-token layers, which llama.cpp counts below the output but never loads."""
    header = read_header(path)
    unused = header.number(f"{header.metadata.get('general.architecture')}.nextn_predict_layers")
    return [layers[0] + unused, *layers[1:]]


def _experts_on_cpu(count: int) -> "ctypes.Array[_Override]":
    """Return NULL-terminated overrides that keep the first `count` layers' experts on the CPU."""
    pattern = rf"blk\.({'|'.join(map(str, range(count)))})\.{EXPERTS}".encode()
    cpu = library.call("ggml_backend_cpu_buffer_type", ctypes.c_void_p)
    return (_Override * 2)(_Override(pattern, cpu))
