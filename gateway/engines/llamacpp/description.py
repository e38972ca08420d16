"""What follows from an entry and its file's header: what it can do, and the pools it may have."""

from dataclasses import dataclass, replace
from functools import cached_property

import llama_cpp

from gateway.chat.prompt.dialect import Dialect
from gateway.config.entry import DEFAULT_CONTEXT, ModelEntry
from gateway.engines.llamacpp.loading.planner import Pool
from gateway.engines.llamacpp.model import LlamaModel
from gateway.engines.llamacpp.retrieval.pooling import RANK, pooling_of
from gateway.runtime.scheduling.limits import StepLimits
from gateway.weights.keys import INPUT_LENGTH_KEY

MOST_DRAFTED = 63
SNAPSHOT_ARCHITECTURES = {"qwen35", "qwen35moe"}  # llama.cpp can rewind them
MOST_SNAPSHOTS = 7
SNAPSHOT_SHARE, SNAPSHOT_FLOOR = 0.25, 256 * 10**6  # of the weights; and bytes, for a small model
LEAST_PARALLEL = 4


@dataclass(frozen=True)
class Description:
    entry: ModelEntry
    model: LlamaModel

    @property
    def context(self) -> int:
        if self.entry.context:
            return self.entry.context
        pool = self.entry.kv_tokens or DEFAULT_CONTEXT
        longest_input = int(self.model.metadata(INPUT_LENGTH_KEY) or self.model.trained_context)
        return min(DEFAULT_CONTEXT, longest_input, pool)

    @property
    def pooling(self) -> int:
        """The pooling type of an embedding model or a reranker. It is 0 for any other model."""
        return pooling_of(self.entry, self.model)

    @property
    def can_draft(self) -> bool:
        return not self.model.is_recurrent or self.model.architecture in SNAPSHOT_ARCHITECTURES

    def pools(self, state_bytes: float) -> list[Pool]:
        """Return the candidate pools, largest first.

        Each respects the entry's explicit settings, and holds at least one whole context.
        """
        entry, context = self.entry, self.context
        # Spare slots hold finished conversations, but each costs a recurrent model a state.
        slots = min(entry.parallel * (2 if self.model.is_recurrent else 4), self.model.most_slots)
        pools = [Pool(entry.kv_tokens or 2 * context, min(entry.parallel, slots), slots)]
        if state_bytes:
            pools = [replace(pools[0], rewind_depth=self._rewind_depth(state_bytes, slots))]
            least_depth = min(pools[0].rewind_depth, 1) if entry.draft else 0
            pools.append(replace(pools[-1], slots=entry.parallel + 1, rewind_depth=least_depth))
        if not entry.kv_tokens:
            pools += [replace(pools[-1], cells=int(share * context)) for share in (1.5, 1)]
        if state_bytes and not entry.sets_parallel:
            pools.append(replace(pools[-1], parallel=LEAST_PARALLEL, slots=LEAST_PARALLEL + 1))
        return pools

    def limits(self, pool: Pool, *, offloaded: bool) -> StepLimits:
        alone, beside = (512, 512) if offloaded else (128, 64)
        drafts = pool.rewind_depth if self.model.is_recurrent else self.entry.drafts
        drafted = MOST_DRAFTED if drafts else 0
        return StepLimits(
            pool.parallel, alone, beside, drafted, max_uniform_draft=pool.rewind_depth
        )

    def _rewind_depth(self, state_bytes: float, slots: int) -> int:
        """Return a hybrid's longest draft. Each draft token costs one more state in every slot."""
        entry, model = self.entry, self.model
        if not (entry.drafts and self.can_draft):
            return 0
        allowed = max(SNAPSHOT_SHARE * llama_cpp.llama_model_size(model.handle), SNAPSHOT_FLOOR)
        affordable = min(int(allowed / (state_bytes * (slots + 1))), MOST_SNAPSHOTS)
        return max(affordable, 1) if entry.draft_model else affordable

    @property
    def caches_prefixes(self) -> bool:
        """Whether prefixes are saved outside the pool, which a hybrid with a window cannot do."""
        restorable = not self.model.is_recurrent or self.model.saves_states
        return self.entry.prefix_cache and restorable and not self.pooling

    def capabilities(self, *, sees: bool) -> tuple[str, ...]:
        if self.pooling:
            return "rerank" if self.pooling == RANK else "embedding", "tokenize"
        always: tuple[str, ...] = "completion", "tokenize", "schemas", "grammars"
        always += ("infill",) if self.model.infill_tokens else ()
        if not self.dialect:
            return always
        has = {"tools": True, "reasoning": self.dialect.thinks, "vision": sees}
        return "chat", "continuation", *always, *(name for name in has if has[name])

    @cached_property
    def dialect(self) -> Dialect | None:
        template = None if self.pooling else self.model.chat_template()
        return Dialect.of(template) if template else None
