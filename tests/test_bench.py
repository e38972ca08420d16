"""The workloads that run only when named, and the harness that compares with llama-server."""

import asyncio
import json
from random import Random

import gguf
import pytest

from benchmarks import peer
from benchmarks.peer_servers import Contender, copy_with_template
from benchmarks.peer_settings import SETTINGS, SETUPS
from benchmarks.serving import gateway
from gateway.bench import conversations, prompts
from gateway.bench.client import ContextExceededError, Trace, connect
from gateway.bench.workloads import WORKLOADS
from gateway.cli import main
from gateway.errors import GatewayError
from tests.support.templates import JSON_CALLS


@pytest.fixture(scope="module")
def served(tmp_path_factory, tiny_gguf):
    folder = tmp_path_factory.mktemp("bench")
    (template := folder / "template.jinja").write_text(JSON_CALLS)
    source = str(copy_with_template(tiny_gguf, template, folder))
    assert gguf.GGUFReader(source).fields["tokenizer.chat_template"].contents() == JSON_CALLS
    entry = {"id": "tiny", "source": source, "threads": 1, "context": 512, "drafts": False}
    with gateway([entry]) as running:
        yield running


@pytest.fixture
def bench(served, capsys, monkeypatch):
    """Runs a workload on real llama.cpp, with fewer users and shorter texts."""
    monkeypatch.setattr(prompts, "advice", lambda chance, rules: chance.choice(prompts.WORDS))
    monkeypatch.setattr(conversations, "USERS", 3)
    monkeypatch.setattr(conversations, "SHARING_USERS", 10)
    monkeypatch.setattr(conversations, "LAST_TURN", 45)

    def run(workload):
        main(["bench", served.url, "--workload", workload, "--rounds=1", "--json"])
        (result,) = json.loads(capsys.readouterr().out)
        assert result["figure"]["median"] > 0
        return result

    return run


@pytest.mark.parametrize(
    ("workload", "requests", "tokens"),
    [
        ("returning", 3, 4),
        ("returning-shared", 10, 4),
        ("outgrown", 16, 4),
        ("one", 1, 256),
        ("many", 32, 64),
        ("assist", 3, 40),
    ],
)
def test_a_workload_reports_only_its_timed_requests(bench, workload, requests, tokens):
    result = bench(workload)
    assert result["requests"] == requests
    # The end of the context may cut an answer short.
    assert requests * (tokens - 1) < result["tokens"] <= requests * tokens


def test_long_chats_carry_each_answer_into_the_next_turn():
    server = Counting(1000)
    traces = asyncio.run(conversations.long_chats(server, Random(0)))
    turns = [len(roles) for roles in server.accepted]
    assert len(traces) == 24
    assert sorted(turns) == [turns[0] + 2 * turn for turn in range(4) for _ in range(8)]


def test_follow_up_carries_the_long_answer(bench):
    assert bench("follow-up")["prompt_tokens"] > 200


def test_restart_replaces_the_worker(bench, served):
    bench("returning")
    before = set(served.process.children())
    bench("restart")
    assert len(before - set(served.process.children())) == 1


def test_the_harness_restarts_the_whole_server_at_its_address(served):
    async def restart():
        async with connect(served.url, None, None) as client:
            await Contender(client.url, client.model, client.http, "gateway", served).restart()

    before = served.process
    asyncio.run(restart())
    assert (before.is_running(), served.process.is_running()) == (False, True)


class Counting:
    """A server whose context holds so many messages."""

    url = "counting"

    def __init__(self, context):
        self.context, self.accepted = context, []

    async def ask(self, request):
        messages = request["messages"]
        if len(messages) > self.context:
            raise ContextExceededError("too long")
        self.accepted.append([message["role"] for message in messages])
        return Trace(0, [], 1, 1, "Yes.", len(messages), None)


def test_outgrown_drops_as_few_whole_turns_as_will_do():
    server = Counting(5)
    asyncio.run(conversations.outgrown(server, Random(0)))
    assert server.accepted == [["system", "user", "assistant", "user"]] * 62


@pytest.mark.parametrize(("context", "cause"), [(1, "too long"), (1000, "never outgrew")])
def test_outgrown_refuses_a_context_that_it_cannot_measure(context, cause):
    with pytest.raises(GatewayError, match=cause):
        asyncio.run(conversations.outgrown(Counting(context), Random(0)))


def test_every_workload_has_a_setup_and_every_setting_is_tried():
    assert SETUPS.keys() == {*WORKLOADS, "full-cache"}
    tried = {name for setup in SETUPS.values() for name in setup.settings}
    assert tried | {"defaults"} == SETTINGS.keys()


@pytest.mark.parametrize("workload", ["one", "restart"])
def test_a_speedup_is_above_one_for_a_rate_and_for_a_wait(workload):
    quick, slow = ([[Trace(0, [seconds], seconds, 1, "", 1, None)]] for seconds in (1, 4))
    assert peer.speedup(workload, ours=quick, theirs=slow).median == 4


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--workload assist", "needs --draft-model"),
        ("--workload solo --setting saved-slot", "solo needs one of these settings"),
        ("--template absent.jinja", "is not a file"),
    ],
)
def test_the_harness_refuses_before_it_starts_a_server(capsys, flags, cause):
    with pytest.raises(SystemExit):
        peer.main([__file__, __file__, *flags.split()])
    assert cause in capsys.readouterr().err
