"""What keys, bans, quotas and a large store cost a request, and how three replicas share them."""

import argparse
import asyncio
import statistics
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from pathlib import Path
from random import Random
from typing import Any

import httpx2
from sqlalchemy import Connection, insert
from tabulate import tabulate

from benchmarks.proxy import haproxy
from benchmarks.serving import gateway
from gateway.bench.prompts import handbook
from gateway.storage import schema
from gateway.storage.database import Database
from gateway.storage.ids import new_id

ADS = {"id": "ads", "engine": "classifier", "source": "builtin:ads"}
ADMIN = {"authorization": "Bearer admin"}
AMPLE = {"requests_per_minute": 10**8, "tokens_per_day": 10**14}
REQUESTS, USERS, USAGE_ROWS, ANSWERS, LABELS = 500, 200, 10**6, 200_000, 19_000

Body = dict[str, Any]


@contextmanager
def client(url: str) -> Iterator[httpx2.Client]:
    with httpx2.Client(base_url=url, timeout=600, verify=False) as http:
        yield http


def use_new_key(http: httpx2.Client, **settings: Any) -> None:
    made = http.post("/admin/keys", json={"name": new_id("k"), **settings}, headers=ADMIN)
    http.headers["authorization"] = f"Bearer {made.raise_for_status().json()['key']}"


def milliseconds(http: httpx2.Client, path: str, body: Body) -> float:
    started = time.perf_counter()
    http.post(path, json=body).raise_for_status()
    return 1000 * (time.perf_counter() - started)


def fill(folder: str, url: str | None, work: Callable[[Connection], None]) -> None:
    async def run() -> None:
        database = Database(Path(folder), url)
        await database.write(work, patient=True)
        await database.close()

    asyncio.run(run())


def add_usage(connection: Connection) -> None:
    today, counts = (
        int(time.time() // 86_400),
        {"requests": 1, "tokens": 9, "flagged": 0, "refused": 0},
    )
    for day in range(today - 79, today + 1):
        users = (f"{number:016x}" for number in range(USAGE_ROWS // 80))
        rows = [
            {"day": day, "key": "", "user_fingerprint": each, "user": each, "model": "m"}
            for each in users
        ]
        connection.execute(insert(schema.usage), [row | counts for row in rows])


def add_answers(connection: Connection) -> None:
    row = {
        "kind": "completion",
        "owner": "",
        "user": "",
        "created": 0,
        "expires": 1e12,
        "model": "m",
    }
    row |= {"metadata": '{"team": "a"}', "answer": b'{"id": "a"}' + b" " * 500, "input": b"[]"}
    ids = [new_id("chatcmpl-") for _ in range(ANSWERS)]
    connection.execute(insert(schema.records), [row | {"id": each} for each in ids])
    tags = [tag for each in ids for tag in schema.tag_rows(each, "", {"team": "a"})]
    connection.execute(insert(schema.record_tags), tags)


def overhead(postgres: str) -> None:
    """The cheapest request that there is, so that the difference stands out."""
    with ExitStack() as stack:
        large = stack.enter_context(tempfile.TemporaryDirectory())
        fill(large, None, add_usage)
        stores = {
            "SQLite": {},
            "SQLite, a million rows of usage": {"GATEWAY_DATA_DIR": large},
            "PostgreSQL": {"GATEWAY_DATABASE_URL": postgres},
        }
        clients = {"no keys": stack.enter_context(client(stack.enter_context(gateway([ADS])).url))}
        for name, variables in stores.items():
            served = stack.enter_context(gateway([ADS], variables | {"GATEWAY_ADMIN_KEY": "admin"}))
            quotas = {
                "": {},
                ", a user's quotas": {"user": AMPLE},
                ", both quotas": {"key": AMPLE, "user": AMPLE},
            }
            for kind, limits in quotas.items():
                http = clients[name + kind] = stack.enter_context(client(served.url))
                use_new_key(http, rate_limits=limits)
            for number in range(USERS):
                ban = {"user": f"spammer {number}", "standing": "banned"}
                http.post("/admin/users", json=ban, headers=ADMIN).raise_for_status()
        apart, in_a_row = (medians(clients, run) for run in (1, 50))
    rows = [
        [name, *(each[name] - each["no keys"] for each in (in_a_row, apart))] for name in clients
    ]
    print(f"with no keys: {in_a_row['no keys']:.2f} ms in a row, {apart['no keys']:.2f} ms apart")
    print(
        tabulate(
            rows[1:], ["ms added by a named key and bans on", "in a row", "apart"], floatfmt=".2f"
        )
    )


def medians(clients: dict[str, httpx2.Client], run: int) -> dict[str, float]:
    """The servers alternate after each `run` of requests. After one, their CPU caches are cold."""
    waits: dict[str, list[float]] = {name: [] for name in clients}
    chance = Random(0)
    for first in range(0, REQUESTS, run):
        for name in chance.sample(list(clients), len(clients)):
            for number in range(first, first + run):
                body = {"texts": ["Hello"], "user": str(number % USERS)}
                waits[name].append(milliseconds(clients[name], "/predict", body))
    return {name: statistics.median(each) for name, each in waits.items()}


def stalls(model: Body) -> None:
    """The longest wait of a stored chat, beside work that is slow."""

    def longest_wait(work: Callable[[], object]) -> str:
        waits = []
        with ThreadPoolExecutor(1) as pool:
            started, job = time.perf_counter(), pool.submit(work)
            while not job.done():
                waits.append(milliseconds(http, "/v1/chat/completions", chat))
            job.result()
        return f"{max(waits):.0f} ms in {time.perf_counter() - started:.1f} s"

    def search() -> None:
        queries = ["metadata[team]=a", "metadata[team]=b", "model=absent"] * 8
        with ThreadPoolExecutor(8) as pool:
            for found in pool.map(other.get, [f"/v1/chat/completions?{each}" for each in queries]):
                found.raise_for_status()

    chat = {"messages": [{"role": "user", "content": "Hello"}], "max_tokens": 1, "store": True}
    labels = [
        {"text": handbook(Random(n), 1)[-150:] + str(n), "label": "ad"} for n in range(LABELS)
    ]
    with tempfile.TemporaryDirectory() as folder:
        fill(folder, None, add_answers)
        served = gateway([model, ADS], {"GATEWAY_DATA_DIR": folder}, moderation={"model": "ads"})
        with served as server, client(server.url) as http, client(server.url) as other:
            milliseconds(http, "/v1/chat/completions", chat)
            print("alone:", longest_wait(lambda: time.sleep(2)))
            print(f"beside searches of {ANSWERS:,} answers:", longest_wait(search))
            teach = longest_wait(lambda: milliseconds(other, "/admin/labels", {"data": labels}))
            print(f"beside {LABELS:,} new labels:", teach)


def replicas(model: Body, postgres: str) -> None:
    def ask(messages: list[Body], user: str) -> httpx2.Response:
        body = {"messages": messages, "user": user, "max_tokens": 16, "ignore_eos": True}
        return http.post("/v1/chat/completions", json=body)

    def converse(seed: int) -> list[bool]:
        messages, hits, before = [{"role": "system", "content": "Be brief."}], [], 0
        for turn in range(4):
            messages.append({"role": "user", "content": handbook(Random(f"{seed} {turn}"), 3)})
            usage = ask(messages, str(seed)).raise_for_status().json()["usage"]
            if turn:
                hits.append(usage["prompt_tokens_details"]["cached_tokens"] > 0.9 * before)
            before = usage["prompt_tokens"]
            messages.append({"role": "assistant", "content": "Yes."})
        return hits

    variables = {"GATEWAY_DATABASE_URL": postgres, "GATEWAY_ADMIN_KEY": "admin"}
    with ExitStack() as stack:
        urls = [stack.enter_context(gateway([model], variables)).url for _ in range(3)]
        http = stack.enter_context(client(stack.enter_context(haproxy(urls))))
        pool = stack.enter_context(ThreadPoolExecutor(30))
        use_new_key(http)
        time.sleep(1)
        hits = [hit for each in pool.map(converse, range(30)) for hit in each]
        print(f"follow-up turns that hit a cache: {sum(hits)} of {len(hits)}")
        for quota in ({"requests_per_minute": 5}, {"tokens_per_day": 200}):
            use_new_key(http, rate_limits={"user": quota})
            time.sleep(1)
            answers = list(
                pool.map(lambda n: ask([{"role": "user", "content": str(n)}], "one"), range(60))
            )
            tokens = [each.json()["usage"]["total_tokens"] for each in answers if each.is_success]
            statuses = dict(Counter(each.status_code for each in answers))
            print(f"{quota}: {statuses}, {sum(tokens)} tokens, at most {max(tokens)} in an answer")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("gguf", type=Path, help="a tiny chat model")
    parser.add_argument("postgres", help="the URL of a database that holds nothing of value")
    parser.add_argument("--parts", nargs="+", default=["overhead", "stalls", "replicas"])
    arguments = parser.parse_args()
    model = {"id": "chat", "source": str(arguments.gguf.absolute()), "threads": 1, "preload": True}
    if "overhead" in arguments.parts:
        overhead(arguments.postgres)
    if "stalls" in arguments.parts:
        stalls(model)
    if "replicas" in arguments.parts:
        replicas(model, arguments.postgres)


if __name__ == "__main__":
    main()
