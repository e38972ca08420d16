"""What `gateway` exports."""

from typing import get_args

import pytest

import gateway
from tests.release.describe.python_api import describe
from tests.release.pins import losses, pinned

THEN = pinned("python_api")


@pytest.fixture(scope="module")
def now():
    return describe()


def test_every_name_is_still_exported(now):
    assert set(THEN["exports"]) <= set(now["exports"])


def test_every_field_property_and_method_is_still_there(now):
    assert losses(THEN["members"], now["members"]) == []


@pytest.mark.parametrize("name", THEN["calls"])
def test_a_call_means_what_it_did(now, name):
    old, new = THEN["calls"][name], now["calls"][name]
    assert new["positional"][: len(old["positional"])] == old["positional"]
    assert losses(old["parameters"], new["parameters"]) == []
    added = new["parameters"].keys() - old["parameters"].keys()
    assert [each for each in added if "default" not in new["parameters"][each]] == []
    if name.startswith("Adapter"):
        assert not added, "an engine that overrides this would not take the argument"


def test_an_engine_has_no_new_method_to_write(now):
    assert set(now["abstract"]) <= set(THEN["abstract"])


def test_the_events_are_events():
    assert {gateway.Delta, gateway.Finished, gateway.Failed} <= set(get_args(gateway.Event))


def test_the_error_is_an_exception_that_reads_as_its_message():
    with pytest.raises(Exception, match=r"^No\.$"):
        raise gateway.GatewayError("No.", 409)


def test_the_properties_of_a_request():
    messages = [gateway.Message("user", "Hello"), gateway.Message("assistant", "Hi", None, "Hm")]
    request = gateway.ChatRequest(id="1", messages=messages, choices=3)
    assert (request.characters, request.places, request.images) == (9, 3, [])
    assert request.needs == {"chat": "model"}


def test_an_entry_made_by_a_program():
    entry = gateway.ModelEntry(id="a", source="hf:o/r/a", mmproj="hf:o/r/b", revision="v2")
    assert (entry.projector.source, entry.projector.revision) == ("hf:o/r/b", "v2")
    assert (entry.is_classifier, entry.allowed_backends) == (False, [])
