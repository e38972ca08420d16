"""What /metrics shows."""

from collections.abc import Iterator

from prometheus_client import CollectorRegistry, Counter, Histogram, Metric
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily
from prometheus_client.registry import Collector

from gateway.moderation.moderator import Moderator
from gateway.neutral.events import Embedded, Ending, Finished, Ranked
from gateway.sessions.manager import SessionManager

PLACE = ["model", "backend"]
SECONDS = [0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1, 2, 5, 10, 20, 60, 120]


class Metrics(Collector):
    def __init__(self, manager: SessionManager, moderator: Moderator) -> None:
        self._manager, self._moderator = manager, moderator
        self.registry = registry = CollectorRegistry()
        registry.register(self)

        def counter(name: str, meaning: str, *labels: str) -> Counter:
            return Counter(name, meaning, [*labels, *PLACE], "gateway", registry=registry)

        def histogram(name: str, meaning: str) -> Histogram:
            return Histogram(name, meaning, PLACE, "gateway", registry=registry, buckets=SECONDS)

        self.requests = counter("requests", "HTTP requests", "route", "status")
        self.first_token = histogram("time_to_first_token_seconds", "From the request's arrival")
        self.between_tokens = histogram(
            "time_between_tokens_seconds", "In a request's first choice"
        )
        self._prompt_tokens = counter("prompt_tokens", "Prompt tokens, cached or not")
        self._cached = counter("cached_tokens", "Prompt tokens that were cache hits")
        self._completion = counter("completion_tokens", "Generated tokens")
        self._drafts = counter("draft_tokens", "Guessed tokens", "outcome")

    def count(self, finished: Ending, *place: str) -> None:
        if isinstance(finished, Finished | Embedded | Ranked):
            self._prompt_tokens.labels(*place).inc(finished.prompt_tokens)
        if not isinstance(finished, Finished):
            return
        self._cached.labels(*place).inc(finished.cached_tokens)
        self._completion.labels(*place).inc(finished.completion_tokens)
        self._drafts.labels("accepted", *place).inc(finished.accepted_draft_tokens)
        self._drafts.labels("rejected", *place).inc(finished.rejected_draft_tokens)

    def collect(self) -> Iterator[Metric]:
        """Yield the metrics that the sessions and the moderator count for themselves."""
        queue = GaugeMetricFamily("gateway_queue_sequences", "By state", labels=["state", *PLACE])
        cells = GaugeMetricFamily("gateway_kv_cells", "The KV pool", labels=["state", *PLACE])
        tiers = GaugeMetricFamily("gateway_cache_bytes", "Prefixes", labels=["tier", *PLACE])
        live = (session for session in self._manager.sessions if session.has_loaded)
        for place, now in {(s.entry.id, s.backend): s.occupancy for s in live}.items():
            queue.add_metric(["running", *place], now.running)
            queue.add_metric(["waiting", *place], now.waiting)
            cells.add_metric(["in_use", *place], now.kv_in_use)
            cells.add_metric(["cached", *place], now.kv_cached)
            cells.add_metric(["free", *place], now.kv_capacity - now.kv_in_use - now.kv_cached)
            tiers.add_metric(["memory", *place], now.cache_memory)
            tiers.add_metric(["disk", *place], now.cache_disk)

        loads = CounterMetricFamily("gateway_model_loads", "Loads", labels=["outcome", *PLACE])
        restarts = CounterMetricFamily("gateway_worker_restarts", "Deaths and hangs", labels=PLACE)
        for (event, *where), count in self._manager.events.items():
            if event != "died":
                loads.add_metric([event, *where], count)
            if event == "loaded":
                restarts.add_metric(where, self._manager.events["died", where[0], where[1]])

        labels = ["verdict", *PLACE]
        verdicts = CounterMetricFamily("gateway_moderation_verdicts", "Requests", labels=labels)
        for key, count in self._moderator.verdicts.items():
            verdicts.add_metric(key, count)
        yield from (queue, cells, tiers, loads, restarts, verdicts)
