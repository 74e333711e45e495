"""The API on the page's port, for hosts that open only one. What needs a deployment goes on to the gateway."""

from typing import Any
from urllib.parse import quote

from fastapi import FastAPI, HTTPException, Request, Response

from webui.jobs.manager import Manager
from webui.kinds.gateway.kind import GatewayResult
from webui.serve.gateway import routes
from webui.serve.gateway.metrics import Metrics
from webui.serve.http import api_app, forward, model_list, not_ready, read_body
from webui.serve.protocol.errors import ApiError
from webui.service.gateway import watched_routes
from webui.service.tuning import TuningApi
from webui.system.hosting import Hosting

_NEED_A_MODEL = ("models/", "chat/completions", "completions", "responses")


def _gateway_url(manager: Manager) -> str | None:
    for job in manager.store.active():
        if job.traits.result is GatewayResult and job.serving:
            return GatewayResult.of(job.state).url
    return None


def add_api(page: FastAPI, manager: Manager, hosting: Hosting) -> None:
    app = api_app()
    app.include_router(TuningApi(manager, hosting).router())

    @app.api_route("/{path:path}", methods=["GET", "POST", "DELETE"], response_model=None)
    async def relay(request: Request, path: str) -> Response | dict[str, Any]:
        if url := _gateway_url(manager):
            return await forward(request, await read_body(request), f"{url}/{quote(path)}")
        if routes.live(manager.workspace):  # the gateway is starting again
            raise not_ready()
        if path == "models":
            return model_list([])
        if path.startswith(_NEED_A_MODEL):
            raise ApiError(404, "No model is deployed.", "model_not_found", "model")
        raise HTTPException(404)

    @page.get("/metrics")
    async def metrics(request: Request) -> Response:
        if url := _gateway_url(manager):
            try:
                return await forward(request, b"", url.removesuffix("/v1") + "/metrics")
            except ApiError as failure:
                return Response(status_code=failure.status)
        return Metrics().response(watched_routes(manager))

    page.mount("/v1", app)
