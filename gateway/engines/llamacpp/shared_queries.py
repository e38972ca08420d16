"""A causal reranker reads its prompt and the query once, and a request's documents share them."""

from gateway.chat.retrieval_inputs import Input
from gateway.engines.llamacpp.lane import Lane

KEPT_QUERIES = 4
QUERY_TOKENS = 256  # with the prompt around it. A longer one is read for each document


class SharedQueries:
    def __init__(self, lane: Lane, spare_slots: range) -> None:
        self._lane, self._free = lane, list(spare_slots)
        self._kept: dict[str, tuple[int, list[int]]] = {}
        """By request: a slot, and the tokens in it."""

    def keep(self, request_id: str, read: Input, slot: int) -> None:
        """From an input that this slot has just read."""
        if self._free and request_id not in self._kept and read.first_segment <= QUERY_TOKENS:
            spare = self._free.pop()
            self._lane.share(slot, spare, read.first_segment)
            self._kept[request_id] = spare, read.tokens[: read.first_segment]

    def length(self, request_id: str, given: Input) -> int:
        """How many of its tokens are kept. Truncation may have cut its query elsewhere."""
        _, tokens = self._kept.get(request_id, (0, []))
        is_start = len(given.tokens) > len(tokens) and given.tokens[: len(tokens)] == tokens
        return len(tokens) if is_start else 0

    def share(self, request_id: str, given: Input, slot: int) -> int:
        """Give the slot those tokens' cells."""
        if length := self.length(request_id, given):
            self._lane.share(self._kept[request_id][0], slot, length)
        return length

    def release(self, request_id: str) -> None:
        if request_id in self._kept:
            slot, _ = self._kept.pop(request_id)
            self._lane.clear(slot)
            self._free.append(slot)
