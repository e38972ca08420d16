"""The draft model's pool, on a model of llama.cpp's whose logits are the tokens that they saw."""

from hypothesis import given
from hypothesis import strategies as st

from gateway.runtime.drafts.model_cache import OPENING, DraftCache
from gateway.runtime.kv.pool import KvPool
from gateway.runtime.sequence import Sequence
from tests.support.simulation import ModelPool

WINDOW, CELLS, TRACKS, SLOTS, DEPTH = 64, 100, 3, 4, 3


class Runner(ModelPool):
    vocabulary_size = 1000

    def forward(self, spans):
        for span in spans:
            assert span.tokens
            super().forward(span, "")
        assert len({cell for slot in self.slots for cell in slot}) <= CELLS + TRACKS * DEPTH
        return [[self.slots[span.slot].copy()] * span.outputs for span in spans]


PROMPTS = st.tuples(st.sampled_from([1, 5, 12, 40, 90]), st.booleans())
STEPS = st.tuples(
    st.none() | PROMPTS,
    st.sets(st.integers(0, 5), max_size=2),
    st.integers(1, 20),
    st.lists(st.booleans(), max_size=DEPTH),
    st.integers(1, 6),
)


@given(st.booleans(), st.lists(STEPS, min_size=10, max_size=30))
def test_each_guess_follows_the_end_of_its_own_sequence(rewindable, steps):
    runner = Runner(SLOTS + TRACKS, rewindable)
    pool = KvPool(CELLS, SLOTS, runner.edit)
    cache = DraftCache(
        runner,
        pool,
        window=WINDOW,
        tracks=TRACKS,
        first_spare=SLOTS,
        sharing=True,
        recurrent=not rewindable,
    )
    running = []
    for prompt, ending, chunk, guesses, drawn in steps:
        running = [each for index, each in enumerate(running) if index not in ending]
        if prompt:
            length, image = prompt
            running.append(Sequence([-1] * 5 * image + [*range(length)], checkpoints={5, 11}))
        cache.follow(running)
        ready = [each for each in running if cache.unread(each) and cache.reserve(each)]
        _, rows = cache.read(dict.fromkeys(ready, chunk))
        texts = {each: [token for token in each.tokens if token >= 0] for each in rows}
        for right in [*guesses, None]:
            for sequence, row in rows.items():
                seen, text = [token for _, token, _ in row], texts[sequence]
                assert seen[:OPENING] == text[:OPENING]
                assert seen[OPENING:] == text[len(text) - len(seen) + OPENING :]
                assert len(seen) <= WINDOW + DEPTH
                text.append(text[-1] + 1 if right else 999)
            if right is not None:
                rows = cache.try_guesses({each: texts[each][-1] for each in rows})
        for sequence in running:
            sequence.tokens += [sequence.tokens[-1] + 1 + index for index in range(drawn)]
    cache.follow([])
    assert pool.pinned == 0
    assert len({cell for slot in runner.slots for cell in slot}) == pool.used
