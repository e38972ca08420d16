"""Reviews and labels, on both databases."""

import math
import time
from collections import Counter
from dataclasses import replace

import pytest

from gateway import GatewayError
from gateway.storage import labels, reviews, usage
from gateway.storage.labels import LabelStore
from gateway.storage.people import PeopleStore
from gateway.storage.reviews import Review, ReviewFilter, ReviewStore
from tests.support.store import ALL, answer, records_of


def review(text, user="", score=1):
    return Review(text, False, "flagged", score, "ads", [], "", user, math.inf, 0)


def kept_of(place, added):
    async def fill(database):
        store = ReviewStore(database, lambda: 1)
        for each in added:
            await store.add([each])
        return await store.page(ALL, ReviewFilter())

    return place.run(fill)


def test_the_oldest_go_past_the_bound_on_size(place, monkeypatch):
    monkeypatch.setattr(reviews, "MAX_BYTES", 10_000)
    kept = kept_of(place, [review(f"{number:02}" * 200) for number in range(20)])
    assert [int(each["text"][:2]) for each in kept] == list(range(10, 20))


def test_one_users_flood_pushes_out_only_their_own(place, monkeypatch):
    monkeypatch.setattr(reviews, "MAX_BYTES", 100_000)
    others = [review(f"An ad, number {number}", f"user {number % 5}") for number in range(10)]
    flood = [review(f"{number}" + "\u200b" * 3000, "flood") for number in range(30)]
    users = [each["user"] for each in kept_of(place, others + flood)]
    assert users[:10] == [each.user for each in others]
    assert 5 < users.count("flood") < 10


def test_a_search_is_plain_text_in_any_case_and_filters_combine(place):
    texts = ["100% off", "a_b", "axb", "СКИДКА", "it's\0 hidden", "Straße"]

    async def find(database):
        store = ReviewStore(database, lambda: 1)
        await store.add([review(text, f"u{n % 2}", (5 + n) / 10) for n, text in enumerate(texts)])
        await LabelStore(database).add({"a_b": True, "axb": False}, {})
        counts = await store.labelled("ads")
        assert (counts["ad"][60], counts["normal"][70]) == (1, 1)
        pages = [await store.page(ALL, ReviewFilter(**wanted)) for wanted, _ in cases]
        return [[texts.index(each["text"]) for each in page] for page in pages]

    cases = [
        ({"search": "%"}, [0]),
        ({"search": "A_B"}, [1]),
        ({"search": "скидка"}, [3]),
        ({"search": "' OR 1=1 --"}, []),
        ({"search": "\0 hid"}, [4]),
        ({"search": "STRASSE"}, [5]),
        ({"label": "ad"}, [1]),
        ({"label": "normal"}, [2]),
        ({"label": "none", "user": "u1"}, [3, 5]),
        ({"score_from": 0.6, "score_below": 0.8}, [1, 2]),
    ]
    assert place.run(find) == [found for _, found in cases]


def test_labels_are_added_and_deleted_all_or_none(place, monkeypatch):
    async def work(database):
        store = LabelStore(database)
        first, _ = await store.add({"a": True, "b": True}, {})
        with pytest.raises(GatewayError, match="limit of 3 labels"):
            await store.add({"c": True, "d": True}, {})
        with pytest.raises(GatewayError, match="'absent'"):
            await store.delete([first["id"], "absent"])
        await store.add({"a": False}, {})
        return [(label.text, label.is_ad) for label in await store.all()]

    monkeypatch.setattr(labels, "MAX_LABELS", 3)
    assert place.run(work) == [("b", True), ("a", False)]


def test_erasure_takes_the_labels_that_came_from_that_person_alone(place):
    async def work(database):
        kept, store = ReviewStore(database, lambda: 1), LabelStore(database)
        await store.add({"the operator's own": True}, {})
        texts = ["the operator's own", "hers", "named", "shared"]
        await kept.add(
            [review(text, "ann") for text in texts] + [review(t, "bo") for t in texts[2:]]
        )
        (named,) = await kept.page(ALL, ReviewFilter(user="ann", search="named"))
        await store.add(dict.fromkeys(texts, True), {"named": named["id"]})
        await kept.add([review("corrected", "ann"), review("corrected", "bo")])
        for each in await kept.page(ALL, ReviewFilter(search="corrected")):
            await store.add({"corrected": each["user"] == "bo"}, {"corrected": each["id"]})
        for each in await kept.page(ALL, ReviewFilter()):
            await kept.delete(each["id"])  # a label outlives its review
        left = []
        for user in ("ann", "bo"):
            await PeopleStore(database).erase(user)
            left.append([label.text for label in await store.all()])
        return left

    assert place.run(work) == [
        ["the operator's own", "shared", "corrected"],
        ["the operator's own"],
    ]


def test_a_request_that_was_running_at_an_erasure_leaves_no_trace(place):
    async def work(database):
        async def finish(name, received):
            records = replace(records_of(database), received=received)
            await records.add(answer(name), [], user="ann")
            await ReviewStore(database, lambda: 1).add(
                [replace(review(name, "ann"), created=received)]
            )
            counted = {
                usage.Place(1, "", name, "m", "ann"): usage.Tally(received, Counter(requests=1))
            }
            await usage.UsageStore(database).add(counted)

        before = time.time()
        await PeopleStore(database).erase("ann")
        await finish("running", before)
        await finish("later", time.time())

    place.run(work)
    assert [row["id"] for row in place.rows("records")] == ["later"]
    assert [row["text"] for row in place.rows("reviews")] == ["later"]
    assert [(row["user"], row["requests"]) for row in place.rows("usage")] == [
        (None, 1),
        ("ann", 1),
    ]
