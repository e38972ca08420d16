"""The series that dashboards and alerts name."""

import pytest
from prometheus_client.parser import text_string_to_metric_families

from tests.support.server import wait_until

POEM = {"model": "poem", "backend": "cpu"}
ANSWERED = {"route": "/v1/chat/completions", "status": "200"}
SERIES = [
    ("requests_total", "counter", ANSWERED),
    ("prompt_tokens_total", "counter", {}),
    ("cached_tokens_total", "counter", {}),
    ("completion_tokens_total", "counter", {}),
    ("worker_restarts_total", "counter", {}),
    ("model_loads_total", "counter", {"outcome": "loaded"}),
    ("moderation_verdicts_total", "counter", {"verdict": "passed", "model": "ngrams"}),
    *[("draft_tokens_total", "counter", {"outcome": each}) for each in ("accepted", "rejected")],
    *[("queue_sequences", "gauge", {"state": each}) for each in ("running", "waiting")],
    *[("kv_cells", "gauge", {"state": each}) for each in ("in_use", "cached", "free")],
    *[
        (f"{name}_seconds_{part}", "histogram", labels)
        for name in ("time_to_first_token", "time_between_tokens")
        for part, labels in (("bucket", {"le": "+Inf"}), ("sum", {}), ("count", {}))
    ],
]


@pytest.fixture(scope="module")
def samples(open_server):
    open_server.chat(model="poem", moderation={"model": "ngrams"})
    wait_until(lambda: open_server.metric("gateway_requests_total", **POEM, **ANSWERED), 5)
    families = text_string_to_metric_families(open_server.http.get("/metrics").text)
    return [(each.name, family.type, each.labels) for family in families for each in family.samples]


@pytest.mark.parametrize(("name", "kind", "labels"), SERIES)
def test_a_series_has_its_name_type_and_labels(samples, name, kind, labels):
    found = [each for *family, each in samples if family == [f"gateway_{name}", kind]]
    assert any((POEM | labels).items() <= each.items() for each in found), found
