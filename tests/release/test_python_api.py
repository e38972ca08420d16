"""What `gateway` exports."""

from typing import get_args

import pytest

import gateway
from tests.release.describe.python_api import describe
from tests.release.pins import RELEASES, losses, pinned

PINS = {release: pinned("python_api", release) for release in RELEASES}


@pytest.fixture(params=RELEASES)
def then(request):
    return PINS[request.param]


@pytest.fixture(scope="module")
def now():
    return describe()


def test_every_name_is_still_exported(then, now):
    assert set(then["exports"]) <= set(now["exports"])


def test_every_field_and_method_is_still_there(then, now):
    assert losses(then["members"], now["members"]) == []


@pytest.mark.parametrize(
    ("release", "name"), [(r, name) for r in PINS for name in PINS[r]["calls"]]
)
def test_a_call_means_what_it_did(now, release, name):
    old, new = PINS[release]["calls"][name], now["calls"][name]
    assert new["positional"][: len(old["positional"])] == old["positional"]
    assert losses(old["parameters"], new["parameters"]) == []
    added = new["parameters"].keys() - old["parameters"].keys()
    assert [each for each in added if "default" not in new["parameters"][each]] == []
    if name.startswith("Adapter"):
        assert not added, "an engine that overrides this would not take the argument"


def test_an_engine_has_no_new_method_to_write(then, now):
    assert set(now["abstract"]) <= set(then["abstract"])


def test_the_events_are_events():
    assert {gateway.Delta, gateway.Finished, gateway.Failed} <= set(get_args(gateway.Event))


def test_the_error_is_an_exception_that_reads_as_its_message():
    with pytest.raises(Exception, match=r"^No\.$"):
        raise gateway.GatewayError("No.", 409)
