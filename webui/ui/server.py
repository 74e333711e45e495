"""The UI's process: the page in each language, its live panels, and /v1 on the same port."""

import os
import socket
import sys
from pathlib import Path
from threading import Thread

import gradio as gr
import uvicorn
from fastapi import FastAPI
from starlette.types import ASGIApp

from webui.core.i18n import terminal_words
from webui.core.problems import error
from webui.data.limits import MAX_FILE_BYTES
from webui.jobs.manager import Manager
from webui.models.locate import cards
from webui.serve.gateway.request_log import RequestLog
from webui.system.hosting import Hosting
from webui.system.keys import Keys
from webui.ui.context import Context
from webui.ui.guard import VISITORS, Guard
from webui.ui.page import build_page
from webui.ui.relay import add_api
from webui.ui.routes import page_routes
from webui.ui.words import PageWords

_STATIC = Path(__file__).with_name("static")
_LANGUAGE_PATHS = {"zh": "/zh", "en": ""}  # the root is mounted last, or it would hide the rest
_THEME = gr.themes.Base(
    primary_hue="teal",
    neutral_hue="slate",
    radius_size="md",
    font=[gr.themes.Font(name) for name in ("system-ui", "Segoe UI", "PingFang SC", "Microsoft YaHei", "sans-serif")],
    font_mono=[gr.themes.Font(name) for name in ("ui-monospace", "Consolas", "monospace")],
).set(
    body_background_fill="*neutral_50",
    body_text_color_subdued="*neutral_600",
    block_background_fill_dark="*neutral_900",
    block_title_text_color="*neutral_800",
    block_radius="10px",
    button_large_radius="10px",
    block_title_text_weight="600",
    block_info_text_color="*neutral_600",
    button_primary_background_fill="*primary_700",
    button_primary_background_fill_hover="*primary_800",
    button_primary_background_fill_dark="*primary_700",
    input_background_fill="*neutral_50",
    input_background_fill_dark="*neutral_800",
    input_border_width="1px",
    input_placeholder_color="*neutral_500",
)


def _mount_page(app: FastAPI, context: Context, path: str) -> None:
    """Mounts the page for one language and audience, with the routes that it fetches from."""
    is_root = path == ""
    style = (_STATIC / "style.css").read_text("utf-8")
    drop_text = context.words("ui.form.drop")
    app.include_router(page_routes(context), prefix=path)
    gr.mount_gradio_app(
        app,
        build_page(context),
        path or "/",
        theme=_THEME,
        css=f'{style}:root {{ --drop-text: "{drop_text}"; }}',
        favicon_path=str(_STATIC / "logo.svg") if is_root else None,
        max_file_size=MAX_FILE_BYTES,
        footer_links=[],
        run_history=False,
        enable_monitoring=False,
        mcp_server=False,
        ssr_mode=False,
    )


def create_app(manager: Manager, hosting: Hosting) -> ASGIApp:
    keys = Keys(manager.workspace)
    keys.adopt_variable()
    keys.require(hosting.is_hosted)
    app = FastAPI(openapi_url=None)
    add_api(app, manager, hosting)
    audience_paths = [VISITORS, ""] if hosting.is_demo else [""]
    for audience_path in audience_paths:
        for language, language_path in _LANGUAGE_PATHS.items():
            context = Context(manager, PageWords(language), hosting, is_visitor=audience_path == VISITORS)
            _mount_page(app, context, audience_path + language_path)
    return Guard(app, hosting, keys)


def serve(host: str, port: int) -> None:
    """Serves the page until the process is stopped, after queueing again the jobs that a reboot cut off."""
    os.environ["GRADIO_ANALYTICS_ENABLED"] = "False"
    is_ipv6 = ":" in host
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if is_ipv6 else socket.AF_INET)
    except OSError as cause:
        raise error("port_in_use.bind", port=port, cause=cause.strerror) from cause
    bound_address, *_ = listener.getsockname()
    hosting = Hosting.of(bound_address)
    if hosting.is_zero_gpu:  # the Space would be stopped in a moment, with a message that says nothing of what to do
        raise error("not_allowed.zero_gpu")
    manager = Manager()
    os.environ.setdefault("GRADIO_TEMP_DIR", str(manager.workspace.root / "uploads"))  # its own is open to everyone
    app = create_app(manager, hosting)
    recovered = manager.recover()
    Thread(target=cards, args=[manager.workspace], daemon=True).start()  # reads their identities, for the Models tab
    RequestLog(manager.workspace).expire()

    words = terminal_words()
    url_host = f"[{host}]" if is_ipv6 else host
    print(words("ui.cli.listening", url=f"http://{url_host}:{port}{hosting.root_path}"))
    if hosting.is_generated:
        print(words("ui.cli.password", password=hosting.password))
    if hosting.local_password:
        print(words("ui.cli.local_password", password=hosting.local_password))
    if recovered:
        print(words("ui.cli.returned", jobs=", ".join(job.id for job in recovered)))
    sys.stdout.flush()
    # With proxy headers, a client could give the address of one of the owner's connections as its own.
    config = uvicorn.Config(app, log_level="warning", timeout_graceful_shutdown=2, proxy_headers=False)
    uvicorn.Server(config).run([listener])
