"""One stable port in front of every deployment. It holds the keys and limits, routes by name, and knows no model."""

import asyncio
import json
import time
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from fastapi import Depends, FastAPI, Request, Response

from webui.core.workspace import Workspace
from webui.serve import routes
from webui.serve.errors import ApiError
from webui.serve.http import api_app, forward, model_list, model_not_found, read_body, refused_key
from webui.serve.traffic import Meter, Traffic
from webui.system.hosting import allowed_hosts, is_from_other_site, is_own_host
from webui.system.keys import Keys


class Gateway:
    def __init__(self, workspace: Workspace) -> None:
        self._workspace, self._keys = workspace, Keys(workspace)
        self._traffic: dict[str, Traffic] = {}  # by job

    async def authorise(self, request: Request) -> None:
        headers = request.headers
        # An open gateway must not be a way for another site's page to use the models.
        is_foreign = is_from_other_site(headers, request.method) or not is_own_host(
            headers.get("host", ""), allowed_hosts()
        )
        if is_foreign and not self._keys.are_needed:
            raise ApiError(
                403, "Without an API key, only programs on this machine may call it. Make a key.", "forbidden"
            )

        # A new deployment tries its own URL, with a key that lasts only until that has worked.
        def trial_keys() -> Iterator[str]:
            yield from (each.trial_key for each in routes.written(self._workspace))

        if not self._keys.accept(headers.get("authorization", ""), trial_keys()):
            raise refused_key()

    def route_for(self, name: object) -> routes.Route:
        route = routes.find(self._workspace, name) if isinstance(name, str) else None
        if route and routes.is_listening(route.socket):
            return route
        if route and route.back_by > time.time():
            raise ApiError(503, "The model's server crashed, and is starting again.", "unavailable")
        raise model_not_found(name, [each.name for each in routes.live(self._workspace)])

    def models(self) -> dict[str, Any]:
        return model_list({route.name: route.created for route in routes.live(self._workspace)})

    def model(self, name: str) -> dict[str, Any]:
        return model_list({name: self.route_for(name).created})["data"][0]

    async def complete(self, request: Request) -> Response:
        body = await read_body(request)
        try:
            name = json.loads(body)["model"]
        except (ValueError, KeyError, TypeError, RecursionError):
            raise ApiError(400, 'The body must be a JSON object with a "model".', param="model") from None
        route = self.route_for(name)
        if route.job not in self._traffic:
            self._traffic[route.job] = Traffic(self._workspace.jobs / route.job)
        traffic = self._traffic[route.job]
        traffic.now.requests += 1
        if route.max_requests and traffic.in_flight >= route.max_requests:
            traffic.now.errors += 1
            message = f"{route.name} is answering {route.max_requests} requests, which is its limit. Try again shortly."
            raise ApiError(429, message, "rate_limit_exceeded")
        path = "chat/completions" if request.url.path.endswith("/chat/completions") else "completions"
        return await forward(request, body, f"http://engine/v1/{path}", route.socket, route.job, Meter(traffic))

    async def keep_saving(self) -> None:
        while True:
            await asyncio.sleep(1)
            for traffic in self._traffic.values():
                with suppress(OSError):  # a full disk must not stop the serving
                    traffic.save()

    def app(self) -> FastAPI:
        app = api_app([Depends(self.authorise)])
        app.get("/v1/models")(self.models)
        app.get("/v1/models/{name:path}")(self.model)
        app.post("/v1/chat/completions")(self.complete)
        app.post("/v1/completions")(self.complete)
        return app
