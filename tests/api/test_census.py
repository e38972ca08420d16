import json
from unittest.mock import patch

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gateway.api.core.transport import census
from gateway.api.core.transport.census import Census
from gateway.errors import GatewayError
from gateway.fairness.executor import run_to_end

TEXTS = st.text('\\"{}[],:\nu é🙂', max_size=8)
DOCUMENTS = st.recursive(
    st.none() | st.integers() | TEXTS,
    lambda inner: st.lists(inner, max_size=4) | st.dictionaries(TEXTS, inner, max_size=4),
    max_leaves=12,
)


def containers(value):
    if isinstance(value, dict | list):
        yield value
        for each in value.values() if isinstance(value, dict) else value:
            yield from containers(each)


@given(st.lists(DOCUMENTS, min_size=1, max_size=2), st.booleans(), st.integers(1, 40))
def test_it_counts_what_a_parser_finds_wherever_the_slices_end(documents, escaped, slice_bytes):
    texts = [json.dumps(each, ensure_ascii=escaped).encode() for each in documents]
    counted = Census()
    with patch.object(census, "SLICE_BYTES", slice_bytes):
        for text in texts:
            run_to_end(counted.add(text))
    found = [each for text in texts for each in containers(json.loads(text))]
    assert counted == Census(
        size=sum(map(len, texts)),
        punctuation=sum(byte in b"{[,\\" for text in texts for byte in text),
        objects=len(found),
        fields=sum(len(each) for each in found if isinstance(each, dict)),
    )


@given(st.text('\\"{[,:a', max_size=40), st.integers(1, 8))
def test_slices_change_nothing_in_a_text_that_is_not_json(text, slice_bytes):
    whole, sliced = Census(), Census()
    run_to_end(whole.add(text.encode()))
    with patch.object(census, "SLICE_BYTES", slice_bytes):
        run_to_end(sliced.add(text.encode()))
    assert sliced == whole


def test_it_stops_at_the_slice_that_passes_a_limit():
    counted = Census()
    run_to_end(counted.add(b"[]," * 10**6))
    assert census.MAX_OBJECTS < counted.objects < census.MAX_OBJECTS + census.SLICE_BYTES
    with pytest.raises(GatewayError, match="150,000 objects and arrays"):
        counted.check()
