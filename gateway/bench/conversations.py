"""Workloads in which a conversation goes on later. Only the later turns are timed."""

import asyncio
from dataclasses import replace
from itertools import pairwise
from random import Random

from gateway.bench import prompts
from gateway.bench.client import Client, ContextExceededError, Trace
from gateway.bench.prompts import NICKNAMES, TOPICS, Request
from gateway.errors import GatewayError

USERS, SHARING_USERS, AT_ONCE = 48, 200, 8
SHORT_ANSWER = {"temperature": 0, "max_tokens": 4, "ignore_eos": True}
FIRST_TIMED_TURN, LAST_TURN = 30, 90
LONG_CHAT_TURNS = 3


async def returning(client: Client, chance: Random) -> list[Trace]:
    texts = [f"{chance.randrange(10**6)}. {prompts.advice(chance, 10)}" for _ in range(USERS)]
    return await _second_turns(client, [[prompts.user(text)] for text in texts])


async def returning_shared(client: Client, chance: Random) -> list[Trace]:
    system = {"role": "system", "content": prompts.handbook(chance, rules=66)}
    names = chance.sample(NICKNAMES, SHARING_USERS)
    texts = [f"{name}: {prompts.advice(chance, 2)}" for name in names]
    return await _second_turns(client, [[system, prompts.user(text)] for text in texts])


def _first_turns(openings: list[list[prompts.Message]]) -> list[Request]:
    return [
        {"messages": messages, "user": f"user-{number}", **SHORT_ANSWER}
        for number, messages in enumerate(openings)
    ]


async def _second_turns(client: Client, openings: list[list[prompts.Message]]) -> list[Trace]:
    """Time each user's second turn. Users return in order, so each is away as long as possible."""
    room = asyncio.Semaphore(AT_ONCE)

    async def ask(request: Request) -> Trace:
        async with room:
            return await client.ask(request)

    firsts = _first_turns(openings)
    answers = await asyncio.gather(*map(ask, firsts))
    seconds = [
        prompts.next_turn(request, answer.text, "Why is that?")
        for request, answer in zip(firsts, answers, strict=True)
    ]
    return await asyncio.gather(*map(ask, seconds))


async def long_chats(client: Client, chance: Random) -> list[Trace]:
    """Run chats of varied lengths, so that prompts arrive among running streams."""

    async def converse(request: Request, chance: Random) -> list[Trace]:
        traces: list[Trace] = []
        for _ in range(LONG_CHAT_TURNS):
            reply = prompts.advice(chance, chance.randint(1, 8))
            request = prompts.next_turn(request, traces[-1].text if traces else "Yes.", reply)
            request |= {"temperature": 0.7, "max_tokens": chance.randint(16, 64)}
            traces.append(await client.ask(request))
        return traces

    histories = [prompts.history(chance, turns=7, rules=10) for _ in range(AT_ONCE)]
    firsts = _first_turns(histories)
    await asyncio.gather(*map(client.ask, firsts))
    chats = [converse(request, Random(chance.random())) for request in firsts]
    return [trace for turns in await asyncio.gather(*chats) for trace in turns]


async def restart(client: Client, chance: Random) -> list[Trace]:
    request = {"messages": prompts.history(chance, turns=12, rules=10), **SHORT_ANSWER}
    answer = await client.ask(request)
    ready = await client.restart()
    trace = await client.ask(prompts.next_turn(request, answer.text, "Why is that?"))
    return [replace(trace, sent=ready)]


async def follow_up(client: Client, chance: Random) -> list[Trace]:
    # Qwen's templates then put an empty think block before the answer, and later take it out.
    request = prompts.essay(chance, chance.choice(TOPICS), 200) | prompts.QWEN_SAMPLING
    request["chat_template_kwargs"] = {"enable_thinking": False}
    answer = await client.ask(request)
    await asyncio.sleep((answer.ended - answer.sent) / 2)
    reply = prompts.next_turn(request, answer.text, "Why is that?")
    return [await client.ask(reply | SHORT_ANSWER)]


async def outgrown(client: Client, chance: Random) -> list[Trace]:
    """Run a chat past the context. Early turns are scripted, and an untimed one fills the cache."""
    messages = prompts.history(chance, turns=FIRST_TIMED_TURN - 1, rules=1)
    request: Request = {"messages": messages, "truncation": "auto", **SHORT_ANSWER}
    traces = []
    for _ in range(FIRST_TIMED_TURN - 1, LAST_TURN + 1):
        traces.append(await _ask_dropping_turns(client, request))
        request = prompts.next_turn(request, traces[-1].text, prompts.advice(chance, 1))
    if all(a.prompt_tokens < b.prompt_tokens for a, b in pairwise(traces)):
        raise GatewayError(f"the chat never outgrew the context of {client.url}: set it to 512")
    return traces[1:]


async def _ask_dropping_turns(client: Client, request: Request) -> Trace:
    """Ask, dropping the oldest turn whenever a server that does not truncate refuses.

    The system prompt stays, and refusals are not timed.
    """
    while True:
        try:
            return await client.ask(request)
        except ContextExceededError:
            if len(request["messages"]) <= 2:
                raise
            del request["messages"][1:3]
