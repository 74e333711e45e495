"""The UI's HTTP routes beside Gradio's own: what the page fetches or links to."""

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain
from typing import Literal

from fastapi import APIRouter, HTTPException, Request, Response
from fastapi.responses import FileResponse, HTMLResponse, StreamingResponse

from webui.actions import doctor, pack
from webui.actions.support_bundle import support_bundle
from webui.core.i18n import Translator
from webui.core.problems import ProblemError, error
from webui.data import corrections, dataset
from webui.data.report import rejects
from webui.models.folder import read_card
from webui.ui import reject_links
from webui.ui.context import Context
from webui.ui.login import SESSION_COOKIE
from webui.ui.views import documents
from webui.ui.views.panels import PANELS

_MAX_QUERY_CHARACTERS = 200


@contextmanager
def _problem_as_status(status: int, words: Translator) -> Iterator[None]:
    try:
        yield
    except ProblemError as refused:
        raise HTTPException(status, refused.problem.message(words)) from None


def page_routes(context: Context) -> APIRouter:
    router = APIRouter()
    panels = context.panels
    manager = context.manager
    words = context.words

    @router.get("/live/{panel}")
    def live(request: Request, panel: str, job: str = "", unfolded: str = "", query: str = "") -> Response:
        if panel not in PANELS:
            raise HTTPException(404)
        html = panels.render(
            panel,
            chosen=job,
            unfolded=set(unfolded.split(",")),
            page_url=f"{request.base_url}v1",
            query=query[:_MAX_QUERY_CHARACTERS],
            has_session=SESSION_COOKIE in request.cookies,
        )
        return HTMLResponse(html, headers={"cache-control": "no-store"})

    @router.get("/report/{job}.{format_}")
    def report(job: str, format_: Literal["html", "json", "csv"], rows: bool = True) -> Response:
        with _problem_as_status(404, words):
            text = documents.report(manager.get(job), manager, words, format_, rows)
        return Response(text, media_type="application/json" if format_ == "json" else f"text/{format_}")

    @router.get("/support.zip")
    def support() -> Response:
        findings = doctor.examine(manager.workspace)
        return Response(support_bundle(manager, findings), media_type="application/zip")

    @router.get("/rejects/{source}.csv")
    def left_out(source: str) -> Response:
        """Sends the rows that are left out. `source` is the token of the data on the form, or a job's id."""
        with _problem_as_status(404, words):
            if options := reject_links.options_for(source, manager.workspace):
                rows = dataset.all_rejects(context.confined(options))
            else:
                rows = rejects.of_job(manager.get(source).folder)
        lines = chain([rejects.csv_header(words)], (rejects.csv_line(row, words) for row in rows))
        headers = {"content-disposition": 'attachment; filename="rejects.csv"'}
        return StreamingResponse(lines, media_type="text/csv", headers=headers)

    @router.get("/download/{name}.zip")
    def download(name: str, job: str = "") -> Response:
        """Sends a model. With `job`, only if it is still the one that this job made."""
        if name not in manager.workspace.model_names():
            raise HTTPException(404)
        with _problem_as_status(409, words):
            if job and read_card(manager.workspace.models / name).job != job:
                raise error("outdated.replaced", name=name)
            files = pack.contents(name, manager.workspace, words)
        return StreamingResponse(pack.as_zip(files, name), media_type="application/zip")

    @router.get("/data/{folder}/{name}")
    def saved_data(folder: str, name: str) -> Response:
        for file in corrections.saved(manager.workspace):
            if (file.parent.name, file.name) == (folder, name):
                return FileResponse(file, media_type="application/octet-stream", filename=name)
        raise HTTPException(404)

    @router.get("/help/{code}")
    def help_(code: str) -> Response:
        page = documents.help_page(code, words)
        if page is None:
            raise HTTPException(404)
        return HTMLResponse(page)

    return router
