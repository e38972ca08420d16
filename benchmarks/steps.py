"""What a step costs besides the model: grammars on a real vocabulary, and planning."""

import argparse
import statistics
import time
from pathlib import Path
from random import Random

import numpy as np

from gateway.bench.prompts import record
from gateway.chat.families.qwen import JsonFormat
from gateway.chat.families.qwen_xml import XmlFormat
from gateway.chat.output.grammar import answer_grammar
from gateway.chat.output.shape import AnswerShape
from gateway.engines.llamacpp.model import LlamaModel
from gateway.engines.llamacpp.vocabulary import LlamaVocabulary
from gateway.neutral.requests import AnswerFormat, Tool
from gateway.runtime.kv.cache import KvCache
from gateway.runtime.kv.store import MemoryStore
from gateway.runtime.kv.tier import Block, BlockSizes, Piece, Tier
from gateway.runtime.runner import PoolEdit, Span
from gateway.runtime.scheduling.limits import StepLimits
from gateway.runtime.scheduling.scheduler import Scheduler
from gateway.runtime.sequence import Origin, Sequence
from gateway.sampling.constraint import GrammarCompiler
from gateway.sampling.distribution import Row

TOKENS = 2000


def grammar_costs(vocabulary: LlamaVocabulary) -> None:
    """Random logits walk each grammar: mask, look for forced tokens, advance."""
    enums, text = (
        record(Random(0), free_text=free)["response_format"]["json_schema"]["schema"]
        for free in (False, True)
    )
    tools = [Tool("sort", parameters=enums), Tool("reply", parameters=text)]
    shapes = {
        "enums": AnswerShape(answer_format=AnswerFormat(enums)),
        "bounded free text": AnswerShape(answer_format=AnswerFormat(text)),
        "json_object": AnswerShape(answer_format=AnswerFormat({"type": "object"})),
        "text, with tools on auto": AnswerShape(tools=JsonFormat(tools)),
        "JSON call": AnswerShape(tools=JsonFormat(tools), call_required=True),
        "XML call": AnswerShape(tools=XmlFormat(tools), call_required=True),
    }
    compiler = GrammarCompiler(vocabulary.grammar_tokenizer)
    rows = np.random.default_rng(0).standard_normal((61, vocabulary.size), np.float32)
    for name, shape in shapes.items():
        start = compiler.compile(answer_grammar(shape, compiler.check).lark or "", name)
        constraint, seconds = start.copy(), []
        for index in range(TOKENS):
            started = time.perf_counter()
            token = int(constraint.masked(rows[index % len(rows)]).argmax())
            if token not in vocabulary.end_tokens:
                constraint.accept(token)
                constraint.forced()
            seconds.append(time.perf_counter() - started)
            if constraint.complete or token in vocabulary.end_tokens:
                constraint = start.copy()
        mean, p95 = statistics.mean(seconds), statistics.quantiles(seconds, n=20)[-1]
        print(f"{name}: {1000 * mean:.2f} ms a token, 95th percentile {1000 * p95:.2f}")


class _NoModel:
    def forward(self, spans: list[Span]) -> list[list[Row]]:
        return []

    def edit(self, edit: PoolEdit) -> None:
        pass

    def save(self, slot: int, block: Block) -> memoryview:
        return memoryview(b"")

    def load(self, slot: int, piece: Piece, data: memoryview) -> bool:
        return True


def plan_microseconds(cached: int, queued: int, in_tier: int) -> float:
    """Eight sequences run, each for 32 tokens, and the queue stays as long as it is."""
    chance = Random(0)
    cache = KvCache(_NoModel(), 10**6, cached + 8, recurrent=False)
    scheduler = Scheduler(cache, StepLimits(8, 256, 64))
    tier = Tier(0, BlockSizes(cell=1000, state=0))
    store, shared = MemoryStore(tier), tier.add(tier.root(""), 0, list(range(100)))
    for block in [shared, *(tier.add(shared, 100, [1000 + n] * 128) for n in range(in_tier))]:
        store.put(block, memoryview(b""), Origin())
    tier.capacity = tier.used
    cache.stores = [store]
    seconds = []
    for _ in range(8000):
        while scheduler.waiting < queued:
            scheduler.add(Sequence([*range(100), *chance.choices(range(10**6, 10**7), k=100)]))
        started = time.perf_counter()
        plan = scheduler.plan({})
        scheduler.after_pass(plan)
        seconds.append(time.perf_counter() - started)
        for sequence in (each for each, span in plan.items() if span.outputs):
            scheduler.commit(sequence, [0], forced=[])
            if len(sequence.tokens) == 232:
                scheduler.finish(sequence)
    return 10**6 * statistics.mean(seconds[2000:])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("gguf", type=Path, help="only its vocabulary is used")
    model = LlamaModel(parser.parse_args().gguf, [], None, lambda _: None, header_only=True)
    grammar_costs(LlamaVocabulary(model))
    for cached, queued, in_tier in [
        (24, 50, 1000),
        (240, 50, 1000),
        (24, 500, 1000),
        (24, 50, 10**4),
    ]:
        cost = plan_microseconds(cached, queued, in_tier)
        print(f"{cached} in the pool, {in_tier} in a tier, {queued} queued: {cost:.0f} µs a plan")


if __name__ == "__main__":
    main()
