"""What the gateway has served since it started, in Prometheus's format."""

from functools import partial

from fastapi import Response
from prometheus_client import CONTENT_TYPE_LATEST, CollectorRegistry, Counter, Gauge, Histogram, generate_latest

from webui.serve.gateway.routes import Route

_LABELS = ("model", "version")
_SECONDS = (0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 120, 300)


def labels_of(route: Route) -> tuple[str, str]:
    return route.name, str(route.version or "")


class Metrics:
    def __init__(self) -> None:
        self._registry = CollectorRegistry()
        counter = partial(Counter, namespace="tuneproof", registry=self._registry)
        gauge = partial(Gauge, namespace="tuneproof", registry=self._registry)
        histogram = partial(Histogram, namespace="tuneproof", registry=self._registry, buckets=_SECONDS)
        self.requests = counter("requests", "Requests that have ended.", (*_LABELS, "status"))
        self.other_systems = counter("other_system_prompts", "Requests with another system prompt.", _LABELS)
        self.judged = counter("judged_requests", "Chats that were held to a target accuracy.", _LABELS)
        self.unsure = counter("unsure_requests", "Chats that were declined as unsure.", _LABELS)
        self.completion_tokens = counter("completion_tokens", "Tokens written.", _LABELS)
        self.request_seconds = histogram("request_seconds", "The time until a reply has ended.", _LABELS)
        self.first_token_seconds = histogram("first_token_seconds", "The time until a stream has begun.", _LABELS)
        self.replies_in_progress = gauge("replies_in_progress", "Replies that are being written.", _LABELS)
        self._up = gauge("up", "1 while a name's engine makes progress, else 0.", (*_LABELS, "served_model"))

    def response(self, routes: list[Route]) -> Response:
        self._up.clear()
        for route in routes:
            self._up.labels(*labels_of(route), route.served_model or "").set(route.is_answering)
        return Response(generate_latest(self._registry), headers={"content-type": CONTENT_TYPE_LATEST})
