"""The llama.cpp engine in the test's own process, stepped by hand."""

from collections import defaultdict
from concurrent.futures import Future
from contextlib import closing
from itertools import count

import pytest

from gateway import ChatRequest, Delta, Message, ModelEntry
from gateway.config.cache import CacheLimits, DiskLimits
from gateway.engines.llamacpp.adapter import LlamaCppAdapter
from gateway.sampling.settings import Sampling

GREEDY = Sampling(temperature=0)
ROUNDING = 0.01
_ids = count()


def load(source, *, memory=10**8, disk=None, **settings):
    entry = ModelEntry(id="test", source=str(source), threads=1, **settings)
    adapter = LlamaCppAdapter(entry, "cpu", lambda _: None)
    on_disk = disk and DiskLimits(str(disk), size=10**8, max_age=1000)
    adapter.set_cache_limits(CacheLimits(memory, on_disk))
    return closing(adapter)


def request(*turns, **fields):
    """Turns alternate between the user and the assistant."""
    messages = [Message(("user", "assistant")[index % 2], text) for index, text in enumerate(turns)]
    defaults = {"sampling": GREEDY, "max_tokens": 8, "ignore_eos": True, "top_logprobs": 5}
    return ChatRequest(id=str(next(_ids)), **{"messages": messages} | defaults | fields)


class Answer:
    def __init__(self):
        self.text, self.logprobs, self.end = "", [], None


def run(adapter, *requests):
    """Submit these together, and step until all have ended."""
    for each in requests:
        job = adapter.prepare(each)
        adapter.submit(job.result() if isinstance(job, Future) else job)
    answers = defaultdict(Answer)
    while not all(answers[each.id].end for each in requests):
        for event in adapter.step():
            answer = answers[event.request_id]
            assert answer.end is None
            if isinstance(event, Delta):
                answer.text += event.text
                answer.logprobs += [token.chosen.logprob for token in event.logprobs]
            else:
                answer.end = event
    return [answers[each.id] for each in requests]


def uncached_logprobs(model, asked):
    """From a new engine, with no cache and no drafts."""
    with load(**model, prefix_cache=False, drafts=False) as adapter:
        return run(adapter, asked)[0].logprobs


def cold(model, asked, rounding=ROUNDING):
    return pytest.approx(uncached_logprobs(model, asked), abs=rounding)
