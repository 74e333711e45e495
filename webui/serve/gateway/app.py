"""One stable port in front of every deployment. It holds the keys and limits, routes by name, and knows no model."""

import asyncio
import json
import sqlite3
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from typing import Any
from urllib.parse import quote

from fastapi import Depends, FastAPI, Request, Response

from webui.core.workspace import Workspace
from webui.serve.client import JOB_HEADER
from webui.serve.gateway import routes
from webui.serve.gateway.declining import declining, for_judging
from webui.serve.gateway.metrics import Metrics, labels_of
from webui.serve.gateway.recording import recorded
from webui.serve.gateway.request_log import RequestLog
from webui.serve.gateway.responses.output import response_events, whole_response
from webui.serve.gateway.responses.recent import RecentItems
from webui.serve.gateway.responses.request import ResponseRequest
from webui.serve.gateway.traffic import Meter, Traffic
from webui.serve.http import (
    MODEL_HEADER,
    VERSION_HEADER,
    WARNING_HEADER,
    Stage,
    api_app,
    forward,
    model_entry,
    model_list,
    model_not_found,
    not_ready,
    read_body,
    refused_key,
)
from webui.serve.protocol import limits
from webui.serve.protocol.errors import ApiError
from webui.serve.protocol.requests import Prompt
from webui.system.hosting import allowed_hosts, is_from_other_site, is_own_host
from webui.system.keys import Keys

_SAVE_INTERVAL_SECONDS = 1
_EXPIRY_INTERVAL_SECONDS = 3600
_CHAT = "chat/completions"
_OTHER_SYSTEM_WARNING = "This model was trained with another system prompt. Send none to get that one."


class Gateway:
    def __init__(self, workspace: Workspace, watched: Callable[[], list[routes.Route]] | None = None) -> None:
        """`watched` returns the routes whose health /metrics reports. By default those are the live ones."""
        self._watched = watched or partial(routes.live, workspace)
        self._recent_items = RecentItems()
        self._workspace = workspace
        self._keys = Keys(workspace)
        self._traffic_by_job: dict[str, Traffic] = {}
        self._metrics = Metrics()
        self._log = RequestLog(workspace)

    def app(self) -> FastAPI:
        app = api_app([Depends(self.authorize)])
        app.add_api_route("/v1/models", self.models, methods=["GET"])
        app.add_api_route("/v1/models/{name:path}", self.model, methods=["GET"])
        app.add_api_route("/v1/chat/completions", self.chat, methods=["POST"])
        app.add_api_route("/v1/completions", self.complete, methods=["POST"])
        app.add_api_route("/v1/responses", self.respond, methods=["POST"])
        app.add_api_route("/metrics", self.metrics, methods=["GET"])
        return app

    async def authorize(self, request: Request) -> None:
        # An open gateway must not be a way for another site's page to use the models.
        if _is_foreign(request) and not self._keys.are_needed:
            message = "Without an API key, only programs on this machine may call it. Make a key."
            raise ApiError(403, message, "forbidden")
        if not self._keys.accept(request.headers.get("authorization", ""), self._trial_keys()):
            raise refused_key()

    def _trial_keys(self) -> Iterator[str]:
        """Yields the keys with which new deployments try their own URL. Each lasts only until that has worked.

        As a generator, it reads the routes only if no stored key matches.
        """
        for route in routes.written(self._workspace):
            yield route.trial_key

    def route_for(self, name: object) -> routes.Route:
        route = routes.find(self._workspace, name) if isinstance(name, str) else None
        if route is None or not route.is_deployed:
            raise model_not_found(name, [live.name for live in routes.live(self._workspace)])
        return route

    def models(self) -> dict[str, Any]:
        return model_list(map(_entry_of, routes.live(self._workspace)))

    def model(self, name: str) -> dict[str, Any]:
        return _entry_of(self.route_for(name))

    def metrics(self) -> Response:
        return self._metrics.response(self._watched())

    async def chat(self, request: Request) -> Response:
        body = await read_body(request)
        return await self._relay(request, _CHAT, body, _parsed(body))

    async def complete(self, request: Request) -> Response:
        body = await read_body(request)
        return await self._relay(request, "completions", body, _parsed(body))

    async def respond(self, request: Request) -> Response:
        body = await read_body(request)
        limits.check_bytes(body)
        asked = ResponseRequest.read(body)
        if isinstance(asked.input, list):
            asked.input = self._recent_items.resolved(asked.input, limits.MAX_BODY_BYTES)
        chat = asked.as_chat()
        translate = partial(response_events if asked.stream else whole_response, asked, self._recent_items)
        return await self._relay(request, _CHAT, json.dumps(chat).encode(), chat, translate)

    async def _relay(
        self, request: Request, path: str, body: bytes, fields: dict[str, Any], *stages: Stage
    ) -> Response:
        route = self.route_for(fields["model"])
        traffic = self._traffic_of(route.job)
        traffic.current_bucket().requests += 1
        sequences = _sequences_at_once(fields, route)
        try:
            limits.check_request(fields)
            _refuse_storing(fields, route)
            _require_room(route, traffic.sequences + sequences)
        except ApiError as refusal:
            traffic.current_bucket().errors += 1
            self._metrics.requests.labels(*labels_of(route), refusal.status).inc()
            raise

        is_users_chat = path == _CHAT and route.confirmed  # before that, the deployment is trying its URL
        min_logprob = route.min_logprob if is_users_chat and fields.get("decline_unsure") is not False else None
        asked = fields
        if min_logprob is not None:
            asked = for_judging(fields)
            body = json.dumps(asked).encode()
            count = partial(self._count_judged, route)
            stages = (partial(declining, chat=fields, min_logprob=min_logprob, count=count), *stages)
        if is_users_chat and route.logs_requests:  # the log keeps a declined reply, for the user to correct
            stages = (partial(recorded, chat=asked, route=route, log=self._log), *stages)
        meter = Meter(traffic, sequences, self._metrics, labels_of(route))
        response = await forward(request, body, f"http://engine/v1/{path}", route.socket, meter, stages)
        if fields.get("stream") and response.status_code == 200:
            response.headers["content-type"] = "text/event-stream; charset=utf-8"
        response.headers[JOB_HEADER] = route.job
        if route.version:
            response.headers[VERSION_HEADER] = str(route.version)
            response.headers[MODEL_HEADER] = quote(route.served_model or "")
        if path == _CHAT and response.status_code == 200 and _has_other_system(fields, route):
            response.headers[WARNING_HEADER] = _OTHER_SYSTEM_WARNING
            traffic.current_bucket().other_systems += 1
            self._metrics.other_systems.labels(*labels_of(route)).inc()
        return response

    def _count_judged(self, route: routes.Route, is_unsure: bool) -> None:
        self._traffic_of(route.job).count_judged(is_unsure)
        self._metrics.judged.labels(*labels_of(route)).inc()
        self._metrics.unsure.labels(*labels_of(route)).inc(is_unsure)

    def _traffic_of(self, job: str) -> Traffic:
        if job not in self._traffic_by_job:
            self._traffic_by_job[job] = Traffic(self._workspace.jobs / job)
        return self._traffic_by_job[job]

    async def keep_house(self) -> None:
        """Saves the counts of the traffic, and deletes the logged requests that have grown too old."""
        next_expiry = time.monotonic()
        while True:
            if time.monotonic() >= next_expiry:
                next_expiry += _EXPIRY_INTERVAL_SECONDS
                with suppress(OSError, sqlite3.Error):
                    await asyncio.to_thread(self._log.expire)
            await asyncio.sleep(_SAVE_INTERVAL_SECONDS)
            for traffic in self._traffic_by_job.values():
                with suppress(OSError):  # a full disk must not stop the serving
                    traffic.save()


def _entry_of(route: routes.Route) -> dict[str, Any]:
    return model_entry(route.name, route.created) | {"version": route.version, "served_model": route.served_model}


def _has_other_system(chat: dict[str, Any], route: routes.Route) -> bool:
    if not route.system:
        return False
    sent = Prompt.model_validate({"messages": chat["messages"][:1]}).system
    return sent is not None and sent.strip() != route.system.strip()


def _refuse_storing(fields: dict[str, Any], route: routes.Route) -> None:
    if fields.get("store") and not route.logs_requests:
        message = f"{route.name} stores nothing. Leave store out, or deploy it with --log-requests."
        raise ApiError(400, message, "unsupported_parameter", "store")


def _is_foreign(request: Request) -> bool:
    if is_from_other_site(request.headers, request.method):
        return True
    return not is_own_host(request.headers.get("host", ""), allowed_hosts())


def _parsed(body: bytes) -> dict[str, Any]:
    limits.check_bytes(body)
    try:
        fields = json.loads(body)
    except (ValueError, RecursionError):
        fields = None
    if not isinstance(fields, dict) or "model" not in fields:
        raise ApiError(400, 'The body must be a JSON object with a "model".', param="model")
    return fields


def _sequences_at_once(fields: dict[str, Any], route: routes.Route) -> int:
    choices = fields.get("n") or 1
    return max(1, min(choices, route.max_choices)) if isinstance(choices, int) else route.max_choices


def _require_room(route: routes.Route, sequences: int) -> None:
    if route.is_stalled:
        raise not_ready()
    if route.max_requests and sequences > route.max_requests:
        message = f"{route.name} writes at most {route.max_requests} replies at once. Try again shortly."
        raise ApiError(429, message, "rate_limit_exceeded")
