"""Prometheus metrics. No label holds a user's text, so the number of time series is bounded."""

import time
from collections.abc import Iterator
from typing import NamedTuple

from fastapi import FastAPI
from fastapi.routing import iter_route_contexts
from prometheus_client import generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily, Metric
from prometheus_client.registry import Collector
from prometheus_client.utils import floatToGoString
from starlette.types import Scope

from app import capacity
from app.api.board import BUCKETS, STATUSES, Board, Seat
from app.storage import jobs, log
from app.storage.database import Database

_GAUGES = {
    "memory": ("wavekin_memory_bytes", "Resident memory, without mapped files."),
    "held": ("wavekin_collections_in_memory", "Collections that are loaded."),
    "requests": ("wavekin_requests_in_progress", "Requests under way."),
    "slow": ("wavekin_slow_requests_running", "Slow searches that have a turn."),
    "waiting": ("wavekin_slow_requests_waiting", "Slow searches that wait for a turn."),
}


def of_the_store(database: Database) -> list[Metric]:
    """Workers have no port, so their work is read from the queue."""
    with database.reading() as tx:
        now, count, groups = time.time(), len(log.revisions(tx)), jobs.by_kind_and_state(tx)
    states = GaugeMetricFamily("wavekin_jobs", "Jobs on record.", labels=["kind", "state"])
    for kind, state, number, _ in groups:
        states.add_metric([kind, state], number)
    overdue = max([0, *(now - due_at for _, state, _, due_at in groups if state in ("queued", "running"))])
    return [
        GaugeMetricFamily("wavekin_collections", "Collections in the store.", count),
        states,
        GaugeMetricFamily("wavekin_job_wait_seconds", "The longest that a job has now waited for a worker.", overdue),
    ]


class _Scrape(NamedTuple):
    families: list[Metric]

    def collect(self) -> list[Metric]:
        return self.families


class Metrics:
    def __init__(self, api: FastAPI, seat: Seat) -> None:
        self._routes = [
            (method, route.path_format or "", route.path_regex)
            for route in iter_route_contexts(api.routes)
            for method in sorted(route.methods or ["GET"])
        ]
        self.board = Board(len(self._routes) + 1, seat)

    def route_of(self, scope: Scope) -> int:
        """Its number on the board. Requests that no route takes share the last."""
        for number, (method, _, pattern) in enumerate(self._routes):
            if method == scope["method"] and pattern.match(scope["path"]):
                return number
        return len(self._routes)

    def count(self, scope: Scope, status: int, seconds: float) -> None:
        self.board.count(self.route_of(scope), status, seconds)

    def _of_requests(self) -> Iterator[Metric]:
        labels = ["method", "route"]
        requests = CounterMetricFamily("wavekin_requests", "Requests that got a reply.", labels=[*labels, "status"])
        durations = HistogramMetricFamily("wavekin_request_duration_seconds", "From head to reply.", labels=labels)
        names = [*([method, path] for method, path, _ in self._routes), ["other", "other"]]
        for route, statuses, buckets, seconds in zip(names, *self.board.totals(), strict=True):
            for status, count in zip(STATUSES, statuses, strict=True):
                if count:
                    requests.add_metric([*route, str(status or "other")], count)
            if buckets.any():
                bounds = map(floatToGoString, (*BUCKETS, "inf"))
                durations.add_metric(route, list(zip(bounds, buckets.cumsum(), strict=True)), seconds)
        yield from (requests, durations)

    def _of_processes(self) -> Iterator[Metric]:
        families: dict[str, GaugeMetricFamily | CounterMetricFamily] = {
            figure: GaugeMetricFamily(name, meaning, labels=["process"]) for figure, (name, meaning) in _GAUGES.items()
        }
        meaning = "Collections that left memory because it was short."
        families["evictions"] = CounterMetricFamily("wavekin_evictions", meaning, labels=["process"])
        for figure, family in families.items():
            for number, value in enumerate(self.board.figure(figure), 1):
                family.add_metric([str(number)], value)
            yield family
        spare = max(0, capacity.spare())
        yield GaugeMetricFamily("wavekin_memory_spare_bytes", "Memory that a request may still take.", spare)

    def text(self, up: dict[str, bool], store: list[Metric]) -> bytes:
        parts = GaugeMetricFamily("wavekin_dependency_up", "1 if it answers.", labels=["dependency"])
        for name, answers in up.items():
            parts.add_metric([name], answers)
        scrape: Collector = _Scrape([*self._of_requests(), *self._of_processes(), parts, *store])
        return generate_latest(scrape)
