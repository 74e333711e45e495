"""Listen on the gateway's port, on loopback only."""

import asyncio
import socket
from functools import partial

import uvicorn

from webui.core.events import Run
from webui.core.problems import error
from webui.jobs.manager import Manager
from webui.kinds.gateway.kind import GatewayResult
from webui.kinds.gateway.spec import GatewaySpec
from webui.serve.gateway import routes
from webui.serve.gateway.app import Gateway
from webui.service.tuning import TuningApi
from webui.system.hosting import Hosting


def watched_routes(manager: Manager) -> list[routes.Route]:
    """Returns the routes that answer, and those that should. One that has crashed must not vanish from an alert."""
    deployments = manager.store.recent(kinds=("deploy",))
    not_ended_by_user = {job.id for job in deployments if job.active or job.status in ("failed", "interrupted")}
    return [route for route in routes.written(manager.workspace) if route.job in not_ended_by_user or route.is_deployed]


def serve(spec: GatewaySpec, run: Run) -> None:
    try:
        listener = socket.create_server(("127.0.0.1", spec.port))
    except OSError as cause:
        raise error("port_in_use.bind", port=spec.port, cause=cause.strerror) from cause
    manager = Manager(run.workspace)
    manager.is_watching = True
    gateway = Gateway(run.workspace, partial(watched_routes, manager))
    app = gateway.app()
    app.include_router(TuningApi(manager, Hosting.of("127.0.0.1")).router(), prefix="/v1")
    server = uvicorn.Server(uvicorn.Config(app, log_level="warning", timeout_graceful_shutdown=2))

    async def serve_and_keep_house() -> None:
        housekeeping = asyncio.create_task(gateway.keep_house())
        await server.serve([listener])
        housekeeping.cancel()

    run.events.result(GatewayResult(url=f"http://127.0.0.1:{spec.port}/v1"))
    run.events.phase("serving")
    asyncio.run(serve_and_keep_house())
