"""Listen on the gateway's port, on loopback only."""

import asyncio
import socket

import uvicorn

from webui.core.events import Run
from webui.core.problems import error
from webui.jobs.manager import Manager
from webui.kinds.gateway.kind import GatewayResult
from webui.kinds.gateway.spec import GatewaySpec
from webui.serve.gateway.app import Gateway
from webui.service.tuning import TuningApi
from webui.system.hosting import Hosting


def serve(spec: GatewaySpec, run: Run) -> None:
    try:
        listener = socket.create_server(("127.0.0.1", spec.port))
    except OSError as cause:
        raise error("port_in_use.bind", port=spec.port, cause=cause.strerror) from cause
    gateway = Gateway(run.workspace)
    app = gateway.app()
    manager = Manager(run.workspace)
    manager.is_watching = True
    app.include_router(TuningApi(manager, Hosting.of("127.0.0.1")).router(), prefix="/v1")
    server = uvicorn.Server(uvicorn.Config(app, log_level="warning", timeout_graceful_shutdown=2))

    async def serve_and_keep_house() -> None:
        housekeeping = asyncio.create_task(gateway.keep_house())
        await server.serve([listener])
        housekeeping.cancel()

    run.events.result(GatewayResult(url=f"http://127.0.0.1:{spec.port}/v1"))
    run.events.phase("serving")
    asyncio.run(serve_and_keep_house())
