"""The UI's process: the page in each language, its live panels, and /v1 on the same port."""

import os
import socket
import sys
from itertools import chain, product
from pathlib import Path
from typing import Any, Literal
from urllib.parse import quote

import gradio as gr
import uvicorn
from fastapi import APIRouter, FastAPI, HTTPException, Request, Response
from fastapi.responses import HTMLResponse, StreamingResponse
from starlette.types import ASGIApp

from webui.actions import doctor, pack
from webui.core.i18n import Words, terminal_words
from webui.core.problems import ProblemError, error
from webui.data import dataset, rejects
from webui.data.limits import MAX_FILE_BYTES
from webui.jobs.manager import Manager
from webui.kinds.gateway.kind import GatewayResult
from webui.serve.errors import ApiError
from webui.serve.http import api_app, forward, model_list, read_body
from webui.system.hosting import Hosting
from webui.system.keys import Keys
from webui.ui import documents
from webui.ui.data import offered_rejects
from webui.ui.guard import VISITORS, Guard
from webui.ui.page import build_page
from webui.ui.panels import PANELS
from webui.ui.widgets import Context

_STATIC = Path(__file__).with_name("static")
_PATHS = {"zh": "/zh", "en": ""}  # the root is mounted last, or it would hide the rest
_THEME = gr.themes.Base(
    primary_hue="teal",
    neutral_hue="slate",
    radius_size="md",
    font=[gr.themes.Font(name) for name in ("system-ui", "Segoe UI", "PingFang SC", "Microsoft YaHei", "sans-serif")],
    font_mono=[gr.themes.Font(name) for name in ("ui-monospace", "Consolas", "monospace")],
).set(
    body_background_fill="*neutral_50",
    body_text_color_subdued="*neutral_500",
    block_background_fill_dark="*neutral_900",
    block_title_text_color="*neutral_800",
    block_radius="10px",
    button_large_radius="10px",
    block_title_text_weight="600",
    block_info_text_color="*neutral_500",
    button_primary_background_fill="*primary_700",
    button_primary_background_fill_hover="*primary_800",
    button_primary_background_fill_dark="*primary_700",
    input_background_fill="*neutral_50",
    input_background_fill_dark="*neutral_800",
    input_border_width="1px",
)


def _v1(manager: Manager) -> FastAPI:
    """Forwards to the gateway, for hosts that open only one port."""
    app = api_app()

    @app.api_route("/{path:path}", methods=["GET", "POST"], response_model=None)
    async def relay(request: Request, path: str) -> Response | dict[str, Any]:
        gateway = next((job for job in manager.store.active() if job.kind == "gateway" and job.serving), None)
        if gateway:
            return await forward(
                request, await read_body(request), f"{GatewayResult.of(gateway.state).url}/{quote(path)}"
            )
        if path == "models":
            return model_list({})
        raise ApiError(404, "No model is deployed.", "model_not_found", "model")

    return app


def _page_routes(context: Context) -> APIRouter:
    """What the page fetches or links to, beside Gradio's own routes."""
    router, panels, manager, words = APIRouter(), context.panels, context.manager, context.words

    @router.get("/live/{panel}")
    def live(request: Request, panel: str, job: str = "", unfolded: str = "", query: str = "") -> Response:
        if panel not in PANELS:
            raise HTTPException(404)
        html = panels.render(panel, job, set(unfolded.split(",")), f"{request.base_url}v1", query[:200])
        return HTMLResponse(html, headers={"cache-control": "no-store"})

    @router.get("/report/{job}.{format_}")
    def report(job: str, format_: Literal["html", "json", "csv"]) -> Response:
        try:
            text = documents.report(manager.get(job), words, format_)
        except ProblemError as refused:
            raise HTTPException(404, refused.problem.message(words)) from None
        return Response(text, media_type="application/json" if format_ == "json" else f"text/{format_}")

    @router.get("/support.zip")
    def support() -> Response:
        return Response(doctor.bundle(manager, doctor.examine(manager.workspace)), media_type="application/zip")

    @router.get("/rejects/{source}.csv")
    def left_out(source: str) -> Response:
        """Of the data on the form, or of a job."""
        try:
            options = offered_rejects(source)
            found = dataset.all_rejects(options) if options else rejects.of_job(manager.get(source).folder)
        except ProblemError as refused:
            raise HTTPException(404, refused.problem.message(words)) from None
        lines = chain([rejects.csv_header(words)], (rejects.csv_line(each, words) for each in found))
        saved = {"content-disposition": 'attachment; filename="rejects.csv"'}
        return StreamingResponse(lines, media_type="text/csv", headers=saved)

    @router.get("/download/{name}.zip")
    def download(name: str) -> Response:
        if name not in manager.workspace.model_names():
            raise HTTPException(404)
        try:
            found = pack.contents(name, manager.workspace, words)
        except ProblemError as refused:
            raise HTTPException(409, refused.problem.message(words)) from None
        return StreamingResponse(pack.as_zip(found, name), media_type="application/zip")

    @router.get("/help/{code}")
    def help_(code: str) -> Response:
        if (page := documents.help_page(code, words)) is None:
            raise HTTPException(404)
        return HTMLResponse(page)

    return router


def create_app(manager: Manager, hosting: Hosting) -> ASGIApp:
    app, keys = FastAPI(openapi_url=None), Keys(manager.workspace)
    keys.adopt_variable()
    keys.require(hosting.is_hosted)
    app.mount("/v1", _v1(manager))
    for audience, (language, path) in product([VISITORS] * hosting.is_demo + [""], _PATHS.items()):
        context = Context(manager, words := Words(language), hosting, is_visitor=bool(audience))
        app.include_router(_page_routes(context), prefix=audience + path)
        gr.mount_gradio_app(
            app,
            build_page(context),
            audience + path or "/",
            theme=_THEME,
            css=(_STATIC / "style.css").read_text("utf-8") + f':root {{ --drop-text: "{words("ui.form.drop")}"; }}',
            favicon_path=None if audience or path else str(_STATIC / "logo.svg"),
            max_file_size=MAX_FILE_BYTES,
            footer_links=[],
            run_history=False,
            enable_monitoring=False,
            mcp_server=False,
            ssr_mode=False,
        )
    return Guard(app, hosting, keys)


def serve(host: str, port: int) -> None:
    os.environ["GRADIO_ANALYTICS_ENABLED"] = "False"
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as cause:
        raise error("port_in_use.bind", port=port, cause=cause.strerror) from cause
    hosting = Hosting.of(listener.getsockname()[0])
    if hosting.is_zero_gpu:  # the Space would be stopped in a moment, with a message that says nothing of what to do
        raise error("not_allowed.zero_gpu")
    manager = Manager()
    words = terminal_words()
    app, returned = create_app(manager, hosting), manager.recover()
    print(words("ui.cli.listening", url=f"http://{f'[{host}]' if ':' in host else host}:{port}{hosting.root_path}"))
    if hosting.is_generated:
        print(words("ui.cli.password", password=hosting.password))
    if returned:
        print(words("ui.cli.returned", jobs=", ".join(each.id for each in returned)))
    sys.stdout.flush()
    uvicorn.Server(uvicorn.Config(app, log_level="warning", timeout_graceful_shutdown=2)).run([listener])
