"""A draft model's KV pool: what it has read of each sequence, and of earlier ones.

A guess need not be exact, so the model may read less than the real one does. It skips images, and
of a long text that it has not seen it reads only the end. That bounds the cost of catching up.
"""

from collections.abc import Collection
from dataclasses import dataclass, field
from itertools import count
from typing import Protocol

from gateway.runtime.kv.pool import KvPool, Prefix
from gateway.runtime.kv.radix_tree import common_length
from gateway.runtime.runner import PoolEdit, Rewind, Share, Span, Truncate
from gateway.runtime.sequence import Sequence
from gateway.sampling.distribution import Row

OPENING = 4  # tokens that are always read, since attention leans on a text's first ones
STRIDES = 16  # a reading starts at a multiple of this part of the window, where a later turn looks
MOST_UNREAD = 3  # strides


class DraftRunner(Protocol):
    vocabulary_size: int

    def forward(self, spans: list[Span]) -> list[list[Row]]:
        """Return logits of the real model's vocabulary size, valid until the next call."""

    def edit(self, edit: PoolEdit) -> None: ...


@dataclass(eq=False, slots=True)
class Track:
    """One sequence as the draft model reads it."""

    tokens: list[int]
    followed: int
    """The length of the sequence that `tokens` stand for."""
    computed: int
    slot: int | None = None
    """None until the track is first read. Until then, `computed` is what was cached."""
    checkpoints: set[int] = field(default_factory=set)
    """For a recurrent model, which cannot be cut back: the lengths at which it is cached."""
    tried: list[int] = field(default_factory=list)
    """Guesses that were computed after `tokens`. The pool does not know of their cells."""
    spare: int | None = None
    """For a recurrent model, which cannot take guesses back: the slot that holds them."""


class DraftCache:
    """At most `tracks` sequences are read at once, and at most `window` tokens of each.

    The runner needs cells for the guesses beyond the pool's. If it is `recurrent`, it
    needs `tracks` more slots too, from `first_spare` on, and the pool more slots than `tracks`.
    """

    def __init__(
        self,
        runner: DraftRunner,
        pool: KvPool,
        *,
        window: int,
        tracks: int,
        first_spare: int,
        sharing: bool,
        recurrent: bool,
    ) -> None:
        self._runner, self._pool, self._recurrent = runner, pool, recurrent
        self._window, self._stride = window, window // STRIDES
        self._most_tracks, self._first_spare, self._sharing = tracks, first_spare, sharing
        self._tracks: dict[Sequence, Track] = {}
        self._spares = count(first_spare)
        self.most_unread = (MOST_UNREAD + 1) * self._stride

    def follow(self, sequences: Collection[Sequence]) -> None:
        """Begin a step: take in these sequences' new tokens, and let go of all others."""
        self._spares = count(self._first_spare)
        room = self._pool.capacity
        for sequence, track in list(self._tracks.items()):
            track.tokens += self._readable(sequence.tokens[track.followed :])
            track.followed = len(sequence.tokens)
            behind = len(track.tokens) - track.computed > self.most_unread
            cells = 0 if track.slot is None else len(track.tokens)
            if sequence not in sequences or behind or cells > min(self._window, room):
                self._drop(sequence)
            else:
                room -= cells
        for track in self._tracks.values():
            self._settle(track, keep=not self._recurrent)

    def unread(self, sequence: Sequence) -> int:
        """Count the tokens that the model must read before it can guess for this sequence."""
        if sequence not in self._tracks:
            self._tracks[sequence] = self._open(sequence)
        track = self._tracks[sequence]
        return len(track.tokens) - track.computed

    def reserve(self, sequence: Sequence) -> bool:
        """Give the sequence a slot if needed, or return False. This may change `unread`."""
        track = self._tracks[sequence]
        if track.slot is None:
            others = [each for each in self._tracks.values() if each.slot is not None]
            cells = sum(len(each.tokens) + self._stride for each in others) + len(track.tokens)
            if len(others) == self._most_tracks or cells > self._pool.capacity:
                return False
            prefix = self._cached(track.tokens, sequence)
            track.slot, track.computed = self._pool.claim(prefix), prefix.length
            self._keep_checkpoint(track)  # the claim has used up the one that it found
        return True

    def read(self, counts: dict[Sequence, int]) -> tuple[int, dict[Sequence, Row]]:
        """Run one pass over up to `counts` unread tokens of each reserved sequence.

        Return the size of the pass, and the logits of the sequences that were read to the end.
        """
        spans = {each: self._next_span(self._tracks[each], most) for each, most in counts.items()}
        rows = self._forward(spans)
        for sequence in spans:
            self._keep_checkpoint(self._tracks[sequence])
        return sum(len(span.tokens) for span in spans.values()), rows

    def try_guesses(self, guesses: dict[Sequence, int]) -> dict[Sequence, Row]:
        """Run one pass, and return the logits after each guess."""
        spans = {}
        for sequence, guess in guesses.items():
            track = self._tracks[sequence]
            assert track.slot is not None
            if self._recurrent and track.spare is None:
                track.spare = next(self._spares)
                self._runner.edit(Share(track.slot, track.spare, track.computed))
            track.tried.append(guess)
            spans[sequence] = Span(track.slot if track.spare is None else track.spare, [guess], 1)
        return self._forward(spans)

    def _open(self, sequence: Sequence) -> Track:
        """Start a track at the earliest place that leaves little to read, given what is cached."""
        text, stride = self._readable(sequence.tokens), self._stride
        for start in range(0, len(text), stride):
            if len(text) - start > self._window - 2 * stride:  # the answer needs room
                continue
            tokens = text[: min(start, OPENING)] + text[start:]
            cached = self._cached(tokens, sequence).length
            if len(tokens) - cached <= MOST_UNREAD * stride:
                break
        track = Track(tokens, len(sequence.tokens), cached)
        if sequence.checkpoints and self._sharing and self._recurrent:
            # The first is where other conversations part from it, and the last its next turn.
            for length in min(sequence.checkpoints), max(sequence.checkpoints):
                if (place := len(tokens) - len(self._readable(sequence.tokens[length:]))) > OPENING:
                    track.checkpoints.add(place)
        return track

    def _keep_checkpoint(self, track: Track) -> None:
        assert track.slot is not None
        if track.computed in track.checkpoints:
            self._pool.fork(track.slot)

    def _cached(self, tokens: list[int], sequence: Sequence) -> Prefix:
        namespace = sequence.namespace + sequence.origin.person  # or its speed would show a hit
        return self._pool.longest_prefix(tokens, namespace, resumable=self._recurrent)

    def _readable(self, tokens: list[int]) -> list[int]:
        """Drop image tokens, and map vocabulary padding that this model lacks to token 0."""
        size = self._runner.vocabulary_size
        return [token if token < size else 0 for token in tokens if token >= 0]

    def _next_span(self, track: Track, most: int) -> Span:
        assert track.slot is not None
        start = track.computed
        end = min([start + most, *(length for length in track.checkpoints if length > start)])
        tokens = track.tokens[start:end]
        self._pool.extend(track.slot, tokens)
        track.computed += len(tokens)
        return Span(track.slot, tokens, outputs=int(track.computed == len(track.tokens)))

    def _forward(self, spans: dict[Sequence, Span]) -> dict[Sequence, Row]:
        logits = self._runner.forward(list(spans.values()))
        return {sequence: rows[0] for sequence, rows in zip(spans, logits, strict=True) if rows}

    def _settle(self, track: Track, *, keep: bool) -> None:
        """Free the cells of the last step's guesses, but for the right ones if `keep`."""
        if track.spare is not None:
            self._runner.edit(Truncate(track.spare, 0))
        elif track.tried:
            assert track.slot is not None
            right = common_length(track.tried, track.tokens[track.computed : -1]) if keep else 0
            track.computed += right
            self._runner.edit(Rewind(track.slot, track.computed))
            if right:
                self._pool.extend(track.slot, track.tried[:right])
        track.tried, track.spare = [], None

    def _drop(self, sequence: Sequence) -> None:
        track = self._tracks.pop(sequence)
        if track.slot is not None:
            self._settle(track, keep=False)
            self._pool.release(track.slot, keep=self._sharing and not self._recurrent)
