"""What follows from an entry and its file's header: what it can do, and how much it takes."""

from dataclasses import dataclass

import llama_cpp

from gateway.chat.dialect import Dialect
from gateway.config.entry import DEFAULT_CONTEXT, ModelEntry
from gateway.engines.llamacpp.model import LlamaModel
from gateway.errors import GatewayError
from gateway.scheduling.budget import Limits

MAX_SLOTS = 255  # LLAMA_MAX_SEQ, less the one that blocks pass through
MOST_DRAFTED = 63
SNAPSHOT_ARCHITECTURES = {"qwen35", "qwen35moe"}  # llama.cpp rewinds them, and we can size them
MOST_SNAPSHOTS = 7
SNAPSHOT_SHARE, SNAPSHOT_FLOOR = 0.25, 256 * 10**6  # of the weights; and bytes, for a small model
POOLINGS = {"mean": 1, "cls": 2, "last": 3}  # llama_pooling_type
KV_VALUE_BYTES = {"f16": 2, "q8_0": 34 / 32}
PROCESS_BYTES = 80 * 10**6
BYTES_A_VOCABULARY_TOKEN = 700  # its tokenizers, and the logits of a step


@dataclass(frozen=True)
class Description:
    entry: ModelEntry
    model: LlamaModel

    @property
    def context(self) -> int:
        pool = self.entry.kv_tokens or DEFAULT_CONTEXT
        return self.entry.context or min(DEFAULT_CONTEXT, self.model.trained_context, pool)

    @property
    def pooling(self) -> int:
        """Only an embedding model has one."""
        if self.entry.pooling:
            return POOLINGS[self.entry.pooling]
        if (own := self.model.setting("pooling_type")) and own not in POOLINGS.values():
            raise GatewayError("it is a reranker, and those are not served")
        return own

    @property
    def cells(self) -> int:
        return self.context if self.pooling else self.entry.kv_tokens or 2 * self.context

    @property
    def slots(self) -> int:
        """Spare ones hold finished conversations, but each costs a recurrent model a state."""
        return min(self.entry.parallel * (4 if self.model.rewindable else 2), MAX_SLOTS)

    @property
    def limits(self) -> Limits:
        alone, beside = (512, 512) if self.model.offloaded_layers else (128, 64)
        entry, depth = self.entry, self.rewind_depth
        drafted = MOST_DRAFTED if self.model.rewindable or depth else 0
        return Limits(
            entry.parallel, alone, beside, drafted, sharing=entry.prefix_cache, lockstep=depth
        )

    @property
    def rewind_depth(self) -> int:
        """The longest draft of a hybrid. Each of its tokens costs one more state in every slot."""
        entry, model = self.entry, self.model
        if not (entry.drafts and model.architecture in SNAPSHOT_ARCHITECTURES and self.state_bytes):
            return 0
        allowed = max(SNAPSHOT_SHARE * llama_cpp.llama_model_size(model.handle), SNAPSHOT_FLOOR)
        affordable = min(int(allowed / (self.state_bytes * (self.slots + 1))), MOST_SNAPSHOTS)
        return max(affordable, 1) if entry.draft_model else affordable

    @property
    def caches_prefixes(self) -> bool:
        """Whether they can leave the pool and come back. A sliding window's cannot."""
        restorable = self.model.rewindable or self.model.saves_states
        return self.entry.prefix_cache and restorable and not self.pooling

    @property
    def capabilities(self) -> tuple[str, ...]:
        if self.pooling:
            return "embedding", "tokenize"
        if not (template := self.model.chat_template()):
            return "completion", "tokenize"
        dialect = Dialect.of(template)
        has = {
            "tools": dialect.tool_format,
            "reasoning": dialect.thinks,
            "vision": self.entry.mmproj,
        }
        return "chat", "completion", "tokenize", "schemas", *(name for name in has if has[name])

    @property
    def cell_bytes(self) -> float:
        handle, setting = self.model.handle, self.model.setting
        width = llama_cpp.llama_model_n_embd(handle)
        head = setting("attention.key_length") or width // (setting("attention.head_count") or 1)
        heads = setting("attention.head_count_kv") or llama_cpp.llama_model_n_head_kv(handle)
        return self._attending_layers * heads * 2 * head * KV_VALUE_BYTES[self.entry.kv_type]

    @property
    def state_bytes(self) -> int:
        """Of one recurrent state."""
        layers: int = llama_cpp.llama_model_n_layer(self.model.handle) - self._attending_layers
        setting = self.model.setting
        return 4 * layers * setting("ssm.state_size") * setting("ssm.inner_size")

    @property
    def _attending_layers(self) -> int:
        interval = self.model.setting("full_attention_interval") or 1
        return int(llama_cpp.llama_model_n_layer(self.model.handle)) // interval

    @property
    def memory(self) -> int:
        """With a full KV pool, on all devices, without a projector, draft model or cache tier."""
        handle, state = self.model.handle, self.state_bytes
        vocabulary = llama_cpp.llama_model_get_vocab(handle)
        assert vocabulary
        width = llama_cpp.llama_model_n_embd(handle)
        return int(
            PROCESS_BYTES
            + llama_cpp.llama_model_size(handle)
            + llama_cpp.llama_vocab_n_tokens(vocabulary) * BYTES_A_VOCABULARY_TOKEN
            + self.cell_bytes * self.cells
            + state * (self.slots + 1) * (1 + self.rewind_depth)
            + 4 * self.limits.prefill_alone * (16 * width + self.cells)  # a step's activations
        )
