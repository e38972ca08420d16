"""A GGUF file's weights and metadata, loaded onto chosen devices."""

import ctypes
import os
from pathlib import Path

import llama_cpp

from gateway.chat.template import ChatTemplate
from gateway.engines.llamacpp import library
from gateway.engines.llamacpp.devices import Device, Kind
from gateway.errors import GatewayError
from gateway.progress import Progress, Report
from gateway.weights.keys import SPECIAL_TOKEN_KEYS


class LlamaModel:
    def __init__(
        self,
        path: Path,
        devices: list[Device],
        gpu_layers: int | None,
        report: Report,
        *,
        header_only: bool = False,
    ) -> None:
        library.start()
        size = path.stat().st_size

        def on_progress(fraction: float, _user_data: ctypes.c_void_p) -> bool:
            report(Progress("loading", int(fraction * size), size))
            return True

        gpus = [device.handle for device in devices if device.kind != Kind.CPU]
        # A list that ends in NULL. An empty one is the CPU; no list would let llama.cpp choose.
        self._device_list = (ctypes.c_void_p * (len(gpus) + 1))(*gpus)
        params = llama_cpp.llama_model_default_params()
        params.devices = ctypes.cast(self._device_list, ctypes.c_void_p)
        params.n_gpu_layers = -1 if gpu_layers is None else gpu_layers
        params.progress_callback = llama_cpp.llama_progress_callback(on_progress)
        if header_only:
            params.no_alloc, params.load_mode = True, llama_cpp.LLAMA_LOAD_MODE_NONE
        handle = llama_cpp.llama_model_load_from_file(os.fsencode(path), params)
        if not handle:
            raise GatewayError(f"llama.cpp cannot read {path}: {library.take_errors()}")

        self.handle, self.path = handle, path
        self.architecture = self.metadata("general.architecture")
        self.trained_context = llama_cpp.llama_model_n_ctx_train(handle)
        layers = llama_cpp.llama_model_n_layer(handle) + 1  # the output layer counts too
        wanted = layers if gpu_layers is None else gpu_layers
        self.offloaded_layers = min(wanted, layers) if gpus else 0
        # Recurrent state and sliding windows forget the past, so their cache cannot be cut back.
        hybrid = llama_cpp.llama_model_is_hybrid(handle)
        recurrent = hybrid or llama_cpp.llama_model_is_recurrent(handle)
        windowed = bool(llama_cpp.llama_model_n_swa(handle))
        self.rewindable = not (recurrent or windowed)
        self.saves_states = recurrent and not windowed

    def metadata(self, key: str) -> str | None:
        size = llama_cpp.llama_model_meta_val_str(self.handle, key.encode(), b"", 0)
        if size < 0:
            return None
        buffer = ctypes.create_string_buffer(size + 1)
        llama_cpp.llama_model_meta_val_str(self.handle, key.encode(), buffer, size + 1)
        return buffer.value.decode()

    def setting(self, name: str) -> int:
        """A whole number of its architecture, or 0."""
        return int(self.metadata(f"{self.architecture}.{name}") or 0)

    def chat_template(self) -> ChatTemplate | None:
        vocabulary = llama_cpp.llama_model_get_vocab(self.handle)
        assert vocabulary
        size = llama_cpp.llama_vocab_n_tokens(vocabulary)
        # From the file, because llama.cpp makes up an id for a token that the file leaves out.
        special_tokens = {
            variable: str(llama_cpp.llama_vocab_get_text(vocabulary, int(token)), errors="replace")
            for variable, key in SPECIAL_TOKEN_KEYS.items()
            if (token := self.metadata(key)) and 0 <= int(token) < size
        }
        source = self.metadata("tokenizer.chat_template")
        return ChatTemplate(source, special_tokens) if source else None

    def close(self) -> None:
        llama_cpp.llama_model_free(self.handle)
