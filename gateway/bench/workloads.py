"""The traffic of one round of each workload, and the figure that it is judged by."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from itertools import pairwise
from random import Random

from gateway.bench import conversations, prompts
from gateway.bench.client import Client, Trace
from gateway.bench.prompts import QWEN_SAMPLING, TOPICS, WORDS

USERS = 8


async def _solo(client: Client, chance: Random) -> list[Trace]:
    return [await client.ask(prompts.essay(chance, chance.choice(TOPICS), 96))]


async def _crowd(client: Client, chance: Random) -> list[Trace]:
    essays = [prompts.essay(chance, topic, 48) for topic in chance.sample(TOPICS, USERS)]
    return await asyncio.gather(*map(client.ask, essays))


async def _shared(client: Client, chance: Random) -> list[Trace]:
    system = {"role": "system", "content": prompts.handbook(chance, rules=62)}
    topics = chance.sample(TOPICS, USERS)
    requests = [prompts.question(chance, f"Explain {each}.", 8, ignore_eos=True) for each in topics]
    for request in requests:
        request["messages"].insert(0, system)
    return await asyncio.gather(*map(client.ask, requests))


async def _schema(client: Client, chance: Random) -> list[Trace]:
    return [await client.ask(prompts.record(chance, free_text=False)) for _ in range(2)]


async def _schema_text(client: Client, chance: Random) -> list[Trace]:
    return [await client.ask(prompts.record(chance, free_text=True)) for _ in range(2)]


async def _edit(client: Client, chance: Random) -> list[Trace]:
    return [await client.ask(prompts.code_edit(chance, "Repeat this function exactly."))]


async def _rewrite(client: Client, chance: Random) -> list[Trace]:
    instruction = "Explain what this function does, and then write it again in JavaScript."
    return [await client.ask(prompts.code_edit(chance, instruction))]


async def _chat(client: Client, chance: Random) -> list[Trace]:
    system = {"role": "system", "content": prompts.handbook(chance, rules=10)}

    async def converse(request: prompts.Request) -> list[Trace]:
        request["messages"].insert(0, system)
        traces = []
        for reply in ("Why is that?", "Give an example.", ""):
            traces.append(await client.ask(request))
            request = prompts.next_turn(request, traces[-1].text, reply)
        return traces

    openings = [prompts.essay(chance, topic, 32) for topic in chance.sample(TOPICS, USERS)]
    return [trace for turns in await asyncio.gather(*map(converse, openings)) for trace in turns]


async def _bot(client: Client, chance: Random) -> list[Trace]:
    """Run a bot's chats, after untimed requests that warm even a server with a cache per slot."""
    system = {"role": "system", "content": prompts.handbook(Random(0), rules=33)}

    def opening(chance: Random) -> prompts.Request:
        messages = [system, prompts.user(prompts.remark(chance))]
        return {"messages": messages, "temperature": 0.7, "max_tokens": 32, "ignore_eos": True}

    async def converse(chance: Random) -> list[Trace]:
        request = opening(chance)
        first = await client.ask(request)
        second = prompts.next_turn(request, first.text, prompts.remark(chance))
        return [first, await client.ask(second)]

    await asyncio.gather(*(client.ask(opening(chance) | {"max_tokens": 1}) for _ in range(USERS)))
    chats = [converse(Random(chance.random())) for _ in range(USERS)]
    return [trace for turns in await asyncio.gather(*chats) for trace in turns]


async def _prompt(client: Client, chance: Random) -> list[Trace]:
    return [await client.ask(prompts.question(chance, prompts.advice(chance, rules=26), 1))]


async def _long_prompt(client: Client, chance: Random) -> list[Trace]:
    """Start two streams, and send a prompt of 2,000 tokens once they have begun."""
    essays = [prompts.essay(chance, topic, 96) for topic in chance.sample(TOPICS, 2)]
    long = prompts.question(chance, prompts.handbook(chance, rules=132), 1)
    begun = asyncio.Event()

    async def interrupt() -> Trace:
        await begun.wait()
        return await client.ask(long)

    streams = [client.ask(essays[0]), client.ask(essays[1], begun)]
    return await asyncio.gather(*streams, interrupt())


async def _behind(client: Client, chance: Random) -> list[Trace]:
    """Send a prompt of 2,000 tokens, and half a second later another user's greeting."""
    long = prompts.question(chance, prompts.handbook(chance, rules=132), 1, user="first")
    greeting = prompts.question(chance, "Hello!", 16, user="second", ignore_eos=True)

    async def greet() -> Trace:
        await asyncio.sleep(0.5)
        return await client.ask(greeting)

    return list(await asyncio.gather(client.ask(long), greet()))


async def _one(client: Client, chance: Random) -> list[Trace]:
    return [await client.ask(prompts.essay(chance, chance.choice(TOPICS), 256) | QWEN_SAMPLING)]


async def _many(client: Client, chance: Random) -> list[Trace]:
    essays = [prompts.essay(chance, chance.choice(TOPICS), 64) | QWEN_SAMPLING for _ in range(32)]
    return await asyncio.gather(*map(client.ask, essays))


async def _assist(client: Client, chance: Random) -> list[Trace]:
    """Ask for prose, facts and code, since a draft model guesses some far better than others."""
    tasks = [
        f"Write an essay on {chance.choice(TOPICS)}.",
        f"List facts about {chance.choice(TOPICS)}.",
        "Write a Python function that sorts each {} by {}.".format(*chance.sample(WORDS, 2)),
    ]
    requests = [prompts.question(chance, task, 40, ignore_eos=True) for task in tasks]
    return [await client.ask(request | QWEN_SAMPLING) for request in requests]


def _last_wait_ms(traces: list[Trace]) -> float:
    last = traces[-1]
    return 1000 * (min(last.arrivals, default=last.ended) - last.sent)


def _seconds(traces: list[Trace]) -> float:
    return max(trace.ended for trace in traces) - min(trace.sent for trace in traces)


def tokens_per_second(traces: list[Trace]) -> float:
    return sum(trace.tokens for trace in traces) / _seconds(traces)


def _requests_per_second(traces: list[Trace]) -> float:
    return len(traces) / _seconds(traces)


def _later_tokens_per_second(traces: list[Trace]) -> float:
    seconds = sum(trace.ended - min(trace.arrivals, default=trace.sent) for trace in traces)
    return sum(trace.tokens - 1 for trace in traces) / seconds


def _turns_per_busy_second(traces: list[Trace]) -> float:
    return len(traces) / sum(trace.ended - trace.sent for trace in traces)


def _longest_pause_ms(traces: list[Trace]) -> float:
    return 1000 * max((b - a for trace in traces for a, b in pairwise(trace.arrivals)), default=0)


@dataclass(frozen=True)
class Workload:
    run: Callable[[Client, Random], Awaitable[list[Trace]]]
    figure: Callable[[list[Trace]], float]
    unit: str

    @property
    def is_a_wait(self) -> bool:
        """Whether a lower figure is the better one."""
        return self.unit.startswith("ms")


DEFAULT_WORKLOADS = {
    "solo": Workload(_solo, tokens_per_second, "tokens/s"),
    "crowd": Workload(_crowd, tokens_per_second, "tokens/s"),
    "bot": Workload(_bot, _requests_per_second, "turns/s"),
    "prompt": Workload(_prompt, _last_wait_ms, "ms to the first token"),
    "shared": Workload(_shared, _requests_per_second, "requests/s"),
    "schema": Workload(_schema, _requests_per_second, "records/s"),
    "schema-text": Workload(_schema_text, tokens_per_second, "tokens/s"),
    "edit": Workload(_edit, _later_tokens_per_second, "later tokens/s"),
    "rewrite": Workload(_rewrite, _later_tokens_per_second, "later tokens/s"),
    "chat": Workload(_chat, _requests_per_second, "turns/s"),
    "long-prompt": Workload(_long_prompt, _longest_pause_ms, "ms, longest pause"),
    "behind": Workload(_behind, _last_wait_ms, "ms to the greeting"),
}
# The others take minutes, or need a server that is set up for them.
WORKLOADS = DEFAULT_WORKLOADS | {
    "returning": Workload(conversations.returning, _requests_per_second, "turns/s"),
    "returning-shared": Workload(conversations.returning_shared, _requests_per_second, "turns/s"),
    "long-chats": Workload(conversations.long_chats, _requests_per_second, "turns/s"),
    "restart": Workload(conversations.restart, _last_wait_ms, "ms to the first token"),
    "follow-up": Workload(conversations.follow_up, _last_wait_ms, "ms to the first token"),
    "outgrown": Workload(conversations.outgrown, _turns_per_busy_second, "turns/s"),
    "one": Workload(_one, tokens_per_second, "tokens/s"),
    "many": Workload(_many, tokens_per_second, "tokens/s"),
    "assist": Workload(_assist, _later_tokens_per_second, "later tokens/s"),
}
