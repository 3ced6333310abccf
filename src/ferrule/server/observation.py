"""One log line for each request, and Prometheus metrics summed over the workers."""

import os
from collections.abc import Iterable
from contextlib import suppress
from functools import cache

import msgspec
from prometheus_client import CollectorRegistry, Counter, Histogram, generate_latest
from prometheus_client.core import GaugeMetricFamily, Metric
from prometheus_client.multiprocess import MultiProcessCollector
from prometheus_client.registry import Collector

from ferrule.core.backend import Status
from ferrule.core.record import Record

LOG_FILE = 2

_SECONDS = (0.005, 0.025, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 120, 300)

_GAUGES = {
    "can_answer": "1 if it can answer",
    "running": "Requests being answered",
    "waiting": "Requests in its queue",
}

_own = CollectorRegistry()
_requests = cache(
    Counter("ferrule_requests", "Requests", ["route", "model", "status"], registry=_own).labels
)
_tokens = cache(Counter("ferrule_tokens", "Tokens billed", ["model", "kind"], registry=_own).labels)
_errors = cache(
    Counter(
        "ferrule_errors", "Errors, also within streams", ["model", "code"], registry=_own
    ).labels
)
_duration, _first_token = (
    cache(Histogram(f"ferrule_{name}", text, ["model"], buckets=_SECONDS, registry=_own).labels)
    for name, text in [
        ("request_seconds", "The time that a model's reply takes"),
        ("first_token_seconds", "The time to a stream's first output"),
    ]
)


def observe(record: Record) -> None:
    model = record.model or ""
    _requests(record.route, model, record.status).inc()
    if record.error:
        _errors(model, record.error).inc()
    if record.outcome:
        _duration(model).observe(record.seconds)
        for kind in ("input", "cached", "output"):
            if count := getattr(record, f"{kind}_tokens"):
                _tokens(model, kind).inc(count)
    if record.first_token_seconds is not None:
        _first_token(model).observe(record.first_token_seconds)
    if record.route != "/health":
        # One write, so that the workers' lines never mix. A full disk must not fail the request.
        with suppress(OSError):
            os.write(LOG_FILE, msgspec.json.encode(record) + b"\n")


def _totals() -> CollectorRegistry:
    if "PROMETHEUS_MULTIPROC_DIR" not in os.environ:
        return _own
    MultiProcessCollector(registry := CollectorRegistry())  # type: ignore[no-untyped-call]
    return registry


def cache_hit_rates() -> dict[str, float]:
    """Each model's share of prompt tokens that came from a cache, since the server started."""
    samples = (sample for metric in _totals().collect() for sample in metric.samples)
    counts = {
        (sample.labels["model"], sample.labels["kind"]): sample.value
        for sample in samples
        if sample.name == "ferrule_tokens_total"
    }
    read = {model: count for (model, kind), count in counts.items() if kind == "input"}
    return {model: counts.get((model, "cached"), 0) / count for model, count in read.items()}


class _Present(Collector):
    def __init__(self, statuses: dict[str, Status], holds: int) -> None:
        self._statuses, self._holds = statuses, holds

    def collect(self) -> Iterable[Metric]:
        yield GaugeMetricFamily("ferrule_holds", "Requests in flight on all servers", self._holds)
        for name, text in _GAUGES.items():
            family = GaugeMetricFamily(f"ferrule_model_{name}", text, labels=["model"])
            for model, status in self._statuses.items():
                family.add_metric([model], getattr(status, name))
            yield family
        up = GaugeMetricFamily("ferrule_replica_up", "1 if it answers", labels=["model", "url"])
        for model, status in self._statuses.items():
            for url, is_up in status.replicas.items():
                up.add_metric([model, url], is_up)
        yield up


def exposition(statuses: dict[str, Status], holds: int) -> bytes:
    return generate_latest(_totals()) + generate_latest(_Present(statuses, holds))
