"""Every route and method, and the fields of its request."""

import pytest

from tests.release.describe.routes import LOWER, UPPER, describe
from tests.release.pins import losses, pinned_in_each

THEN = pinned_in_each("routes")


@pytest.fixture(scope="module")
def now(open_server):
    return describe(open_server.http.get("/openapi.json").json())


def narrowings(place, old, new):
    for value in old["accepts"]:
        kind = value.split()[0]
        if not {value, kind, kind.replace("integer", "number"), "any"} & set(new["accepts"]):
            yield f"{place} no longer takes {value}"
    if "default" in old:
        yield from losses({"default": old["default"]}, new, place)
    for limit in new.keys() & {*LOWER, *UPPER}:
        sign = 1 if limit in LOWER else -1
        if limit not in old or sign * new[limit] > sign * old[limit]:
            yield f"{place} has a tighter {limit}"


@pytest.mark.parametrize("route", THEN)
def test_a_route_takes_what_it_took(now, route):
    old, new = THEN[route], now[route.partition(" ")[2]]
    assert [place for place in old if place not in new] == []
    assert [each for place in old for each in narrowings(place, old[place], new[place])] == []


@pytest.mark.parametrize("route", THEN)
def test_a_route_requires_nothing_new(now, route):
    """A new, optional object may have required fields of its own."""
    old, known = THEN[route], {"", "query", "header", "cookie", *THEN[route]}
    for place, field in now[route.partition(" ")[2]].items():
        if field.get("required") and place.rpartition(".")[0] in known:
            assert old.get(place, {}).get("required"), f"{place} has become required"


@pytest.mark.parametrize(
    "route", ["HEAD /health", "GET /", "GET /playground/index.html", "GET /docs"]
)
def test_a_route_outside_the_schema_answers(open_server, route):
    assert open_server.http.request(*route.split()).status_code == 200
