"""One stable port in front of every deployment. It routes by model name, and knows nothing of models."""

import json
import socket
from typing import Any

import uvicorn
from fastapi import FastAPI, Request, Response

from webui.events import Run
from webui.problems import error
from webui.serve import routes
from webui.serve.http import ApiError, api_app, forward, model_list, model_not_found, read_body
from webui.specs import GatewaySpec
from webui.workspace import Workspace


def gateway_app(workspace: Workspace) -> FastAPI:
    """The routes below /v1."""
    app = api_app()

    def route_for(name: object) -> routes.Route:
        live = {route.name: route for route in routes.live(workspace)}
        if not isinstance(name, str) or name not in live:
            raise model_not_found(name, list(live))
        return live[name]

    @app.get("/models")
    def models() -> dict[str, Any]:
        return model_list({route.name: route.created for route in routes.live(workspace)})

    @app.get("/models/{name:path}")
    def model(name: str) -> dict[str, Any]:
        return model_list({name: route_for(name).created})["data"][0]

    @app.post("/chat/completions")
    @app.post("/completions")
    async def complete(request: Request) -> Response:
        body = await read_body(request)
        try:
            name = json.loads(body)["model"]
        except (ValueError, KeyError, TypeError, RecursionError):
            raise ApiError(400, 'The body must be a JSON object with a "model".', param="model") from None
        route = route_for(name)
        path = "chat/completions" if request.url.path.endswith("/chat/completions") else "completions"
        return await forward(request, body, f"http://engine/v1/{path}", route.socket, route.job)

    return app


def serve(spec: GatewaySpec, run: Run) -> None:
    try:
        listener = socket.create_server(("127.0.0.1", spec.port))
    except OSError as cause:
        raise error("port_in_use.bind", port=spec.port, cause=cause.strerror) from cause
    app = api_app()
    app.mount("/v1", gateway_app(run.workspace))
    run.events.set(url=f"http://127.0.0.1:{spec.port}/v1")
    run.events.phase("serving")
    uvicorn.Server(uvicorn.Config(app, log_level="warning", timeout_graceful_shutdown=2)).run([listener])
