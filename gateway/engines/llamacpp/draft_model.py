"""An entry's `draft_model`: whether it suits the real model, what it takes, and its context."""

import logging
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import llama_cpp
import numpy as np

from gateway.engines.llamacpp.context import ContextSize, LlamaContext
from gateway.engines.llamacpp.description import Description
from gateway.engines.llamacpp.loading.calibration import step_costs
from gateway.engines.llamacpp.loading.dry_run import dry_run
from gateway.engines.llamacpp.loading.planner import Pool
from gateway.engines.llamacpp.model import LlamaModel
from gateway.errors import GatewayError
from gateway.runtime.drafts.budget import DEEPEST, DraftBudget, StepCosts
from gateway.runtime.drafts.model import ModelDrafter
from gateway.runtime.drafts.model_cache import DraftCache
from gateway.runtime.kv.pool import KvPool
from gateway.runtime.runner import PoolEdit, Span
from gateway.sampling.distribution import Row

logger = logging.getLogger(__name__)

WINDOW, LEAST_WINDOW = 2048, 512  # the most tokens that it reads of one conversation
MOST_CELLS = 4 * WINDOW
MOST_TRACKS = 32  # a step with more streams has next to no room for guesses
BATCH_TOKENS = 128
MOST_PADDING = 256  # sizes of one family pad their vocabularies differently
VERY_GOOD = 0.9  # a hit rate


@dataclass(frozen=True)
class DraftDescription:
    model: LlamaModel
    real: Description
    real_pool: Pool

    @property
    def window(self) -> int:
        return min(WINDOW, self.model.trained_context)

    @property
    def tracks(self) -> int:
        return min(self.real_pool.parallel, MOST_TRACKS)

    @property
    def cells(self) -> int:
        return min(self.real_pool.cells, MOST_CELLS)

    @property
    def slots(self) -> int:
        each = 3 if self.model.is_recurrent else 4  # a hybrid's slot holds a state
        return min(self.tracks * each, self.model.most_slots)

    @property
    def spare_slots(self) -> int:
        return self.tracks if self.model.is_recurrent else 0

    @property
    def size(self) -> ContextSize:
        return ContextSize(
            cells=self.cells + self.tracks * DEEPEST,
            slots=self.slots + self.spare_slots,
            batch_tokens=BATCH_TOKENS,
            outputs=self.tracks,
            kv_type=self.real.entry.kv_type,
        )

    def check(self) -> None:
        if cause := self._unsuitable() or self._mismatch():
            raise GatewayError(f"draft_model {self.real.entry.draft_model} is refused: {cause}")

    def _unsuitable(self) -> str | None:
        model, real = self.model, self.real
        if real.pooling:
            return "the entry is an embedding model, which generates no text"
        if not real.can_draft:
            return "the entry's model cannot take back a wrong guess, so it gets no drafts"
        encodes = model.setting("pooling_type") or llama_cpp.llama_model_has_encoder(model.handle)
        if encodes or model.is_encoder:
            return "it generates no text"
        if model.is_recurrent and not model.saves_states:
            return "it has a recurrent state and a sliding window, so it cannot take a guess back"
        if model.saves_states and not real.model.is_recurrent:
            return "it has a recurrent state, and the entry's model has none"
        if self.window < LEAST_WINDOW:
            return f"it was trained on {self.window} tokens, and needs {LEAST_WINDOW} or more"
        return None

    def _mismatch(self) -> str | None:
        size, real_size = self.model.vocabulary_size, self.real.model.vocabulary_size
        if abs(size - real_size) > MOST_PADDING:
            return f"its vocabulary has {size:,} tokens, and the model's has {real_size:,}"
        ours, theirs = _spellings(self.model), _spellings(self.real.model)
        for token, text in ours.items():
            if theirs.get(token, text) != text:
                return f"its vocabulary differs: token {token} is {text!r}, not {theirs[token]!r}"
        return None


class DraftModel:
    """The draft model's context. Its logits have the real model's length, as a sampler expects."""

    def __init__(self, described: DraftDescription, threads: int) -> None:
        self._described = described
        self.vocabulary_size = described.model.vocabulary_size
        self._real_size = described.real.model.vocabulary_size
        self._context = LlamaContext(described.model, described.size, threads)

    def drafter(self, real_costs: StepCosts) -> ModelDrafter:
        described, entry = self._described, self._described.real.entry
        costs = step_costs(self._context, BATCH_TOKENS, all_logits=False)
        if not DraftBudget(real_costs, streams=1, most=DEEPEST).saving(VERY_GOOD, costs):
            logger.warning("%s: draft_model is too slow to help on this machine", entry.id)
        pool = KvPool(described.cells, described.slots, self.edit)
        cache = DraftCache(
            self,
            pool,
            window=described.window,
            tracks=described.tracks,
            first_spare=described.slots,
            sharing=entry.prefix_cache,
            recurrent=described.model.is_recurrent,
        )
        return ModelDrafter(cache, costs, real_costs)

    def forward(self, spans: list[Span]) -> list[list[Row]]:
        logits = self._context.forward(spans)
        if not any(logits):  # a GPU would still be working, and this pass is being timed
            self._context.synchronize()
        return [[self._resized(row) for row in rows] for rows in logits]

    def edit(self, edit: PoolEdit) -> None:
        self._context.edit(edit)

    def close(self) -> None:
        self._context.close()

    def _resized(self, row: Row) -> Row:
        if len(row) >= self._real_size:
            return row[: self._real_size]
        return np.pad(row, (0, self._real_size - len(row)), constant_values=-np.inf)


def draft_memory(path: Path, real: Description, pool: Pool) -> tuple[int, int]:
    """Estimate a draft model's bytes, and those of one layer's cells for every slot.

    It is refused if it does not suit the real model.
    """
    with closing(LlamaModel(path, [], None, lambda _: None, header_only=True)) as model:
        described = DraftDescription(model, real, pool)
        described.check()
        size = described.size
        buffers = dry_run(model, size.params(threads=1))
        memory = int(
            llama_cpp.llama_model_size(model.handle)
            + model.vocabulary_size * (200 + 4 * size.slots)  # its tokenizer, and logits
            + buffers.cell * size.cells
            + buffers.state * (size.slots + 1)
            + buffers.compute
        )
        return memory, int(buffers.layer_cell * size.cells * (size.slots + 1))


def _spellings(model: LlamaModel) -> dict[int, str]:
    """Return the text of each token that is not padding."""
    unused = llama_cpp.LLAMA_TOKEN_ATTR_UNUSED
    return {
        token: model.token_text(token, errors="backslashreplace")
        for token in range(model.vocabulary_size)
        if not llama_cpp.llama_vocab_get_attr(model.vocab, token) & unused
    }
