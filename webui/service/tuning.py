"""The routes under /v1/files and /v1/fine_tuning, and deleting a tuned model."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Literal

from fastapi import APIRouter, Depends, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import FileResponse
from starlette.datastructures import UploadFile
from starlette.types import Message

from webui.actions import library
from webui.actions.confine import confine
from webui.actions.erase import erase_rows
from webui.core.problems import ProblemError, error
from webui.core.workspace import write_json
from webui.data.limits import MAX_FILE_BYTES, MEGABYTE
from webui.jobs.job import Job
from webui.jobs.manager import Manager
from webui.models.locate import cards
from webui.serve.http import read_body
from webui.serve.protocol.errors import ApiError
from webui.serve.protocol.requests import Json
from webui.service.files import PURPOSE, Uploads
from webui.service.paging import MAX_LIMIT, Limit, page_of
from webui.service.tuning_job import JOB_PREFIX, PAUSED_FILE, REQUEST_FILE, RESULTS_PREFIX, TuningJob, in_full
from webui.service.tuning_request import TuningRequest
from webui.system.hosting import Hosting
from webui.system.keys import Keys

_PAGE = 20


class TuningApi:
    def __init__(self, manager: Manager, hosting: Hosting) -> None:
        self._manager = manager
        self._hosting = hosting
        self._keys = Keys(manager.workspace)
        self._uploads = Uploads(manager.workspace)

    def router(self) -> APIRouter:
        router = APIRouter(dependencies=[Depends(self._authorize)])
        for method, path, endpoint in (
            ("POST", "/files", self.upload),
            ("GET", "/files", self.files),
            ("GET", "/files/{file_id}", self.file),
            ("GET", "/files/{file_id}/content", self.content),
            ("DELETE", "/files/{file_id}", self.delete_file),
            ("POST", "/fine_tuning/jobs", self.create),
            ("GET", "/fine_tuning/jobs", self.jobs),
            ("GET", "/fine_tuning/jobs/{job_id}", self.job),
            ("POST", "/fine_tuning/jobs/{job_id}/cancel", self.cancel),
            ("POST", "/fine_tuning/jobs/{job_id}/pause", self.pause),
            ("POST", "/fine_tuning/jobs/{job_id}/resume", self.resume),
            ("DELETE", "/models/{name}", self.delete_model),
            ("GET", "/fine_tuning/jobs/{job_id}/events", self.events),
            ("GET", "/fine_tuning/jobs/{job_id}/checkpoints", self.checkpoints),
        ):
            router.add_api_route(path, endpoint, methods=[method], response_model=None)
        return router

    def _authorize(self, request: Request) -> None:
        if not self._keys.may_train(request.headers.get("authorization", "")):
            message = "This needs a key that may train. Make one with: tuneproof keys add NAME --train"
            raise ApiError(403, message, "insufficient_permissions")

    async def upload(self, request: Request) -> Json:
        async with _within_file_limit(request).form(max_files=1) as form:
            file = form.get("file")
            if not isinstance(file, UploadFile):
                raise ApiError(400, "The form needs a file.", param="file")
            if form.get("purpose") != PURPOSE:
                raise ApiError(400, f"Tuneproof supports only the purpose {PURPOSE}.", "unsupported_value", "purpose")
            for name in form.keys() - {"file", "purpose"}:
                raise ApiError(400, f"Tuneproof does not support {name[:100]}.", "unsupported_parameter", name[:100])
            upload = await run_in_threadpool(self._uploads.add, file.filename or "data", file.file)
        return upload.public()

    def files(
        self,
        after: str | None = None,
        limit: Limit = MAX_LIMIT,
        order: Literal["asc", "desc"] = "desc",
        purpose: str = PURPOSE,
    ) -> Json:
        files = [upload.public() for upload in self._uploads.newest_first()] if purpose == PURPOSE else []
        return page_of(files if order == "desc" else files[::-1], after, limit)

    def file(self, file_id: str) -> Json:
        if file_id.startswith(RESULTS_PREFIX):
            return self._find(file_id, RESULTS_PREFIX).results_file()
        return self._uploads.get(file_id).public()

    def content(self, file_id: str) -> Response:
        if file_id.startswith(RESULTS_PREFIX):
            return Response(self._find(file_id, RESULTS_PREFIX).results_csv(), media_type="text/csv")
        return FileResponse(self._uploads.path(self._uploads.get(file_id)), media_type="application/octet-stream")

    def delete_file(self, file_id: str) -> Json:
        upload = self._uploads.get(file_id)
        with _problem_as_refusal():
            erase_rows(self._uploads.path(upload), self._manager)
        self._uploads.delete(upload)
        return {"id": file_id, "object": "file", "deleted": True}

    async def create(self, request: Request) -> Json:
        return await run_in_threadpool(self._submit, TuningRequest.read(await read_body(request)))

    def _submit(self, asked: TuningRequest) -> Json:
        uploads = self._uploads
        training_file = uploads.path(uploads.get(asked.training_file, "training_file"))
        validation_file = None
        if asked.validation_file:
            validation_file = uploads.path(uploads.get(asked.validation_file, "validation_file"))
        with _problem_as_refusal():
            spec = asked.as_spec(training_file, validation_file)
            confine(spec, self._present_hosting(), self._manager.workspace)
            training = self._manager.submit(spec)
        write_json(training.folder / REQUEST_FILE, asked.model_dump(mode="json"))
        return self.job(JOB_PREFIX + training.id)

    def _present_hosting(self) -> Hosting:
        """The gateway's process lacks the page's password, and may be older than the page."""
        return self._hosting.with_login() if self._keys.are_always_needed else self._hosting

    def jobs(self, request: Request, after: str | None = None, limit: Limit = _PAGE) -> Json:
        wanted = {
            name.removeprefix("metadata[").removesuffix("]"): value
            for name, value in request.query_params.items()
            if name.startswith("metadata[")
        }
        listed = [
            {"id": JOB_PREFIX + job.id}
            for job in self._trainings()
            if wanted.items() <= (TuningJob([job]).request.metadata or {}).items()
        ]
        page = page_of(listed, after, limit)
        return page | {"data": [self.job(item["id"]) for item in page["data"]]}

    def job(self, job_id: str) -> Json:
        return self._find(job_id).public()

    def _trainings(self) -> list[Job]:
        return [job for job in self._manager.recent(("train",)) if (job.folder / REQUEST_FILE).exists()]

    def cancel(self, job_id: str) -> Json:
        self._stop(job_id, "invalid_cancel", is_pause=False)
        return self.job(job_id)

    def pause(self, job_id: str) -> Json:
        self._stop(job_id, "invalid_pause", is_pause=True)
        return self.job(job_id)

    def _stop(self, job_id: str, refusal_code: str, is_pause: bool) -> None:
        job = self._find(job_id)
        if job.is_over:
            raise ApiError(400, f"The job is over: its status is {job.status}.", refusal_code, "job_id")
        mark = job.training.folder / PAUSED_FILE
        if is_pause:
            mark.touch()
        else:
            mark.unlink(missing_ok=True)
        for step in reversed(job.steps):
            self._manager.request_stop(step.id)
        for step in job.steps:
            self._manager.stop(step.id)

    def resume(self, job_id: str) -> Json:
        job = self._find(job_id)
        if job.status != "paused":
            raise ApiError(400, f"The job is not paused: its status is {job.status}.", "invalid_resume", "job_id")
        with _problem_as_refusal():
            self._manager.resume(job.unfinished_step.id)
        (job.training.folder / PAUSED_FILE).unlink(missing_ok=True)
        return self.job(job_id)

    def delete_model(self, name: str) -> Json:
        """Ends the deployment of a model that this API has tuned, and deletes its merged weights and its adapter."""
        manager = self._manager
        jobs = (TuningJob(manager.store.pipeline(training)) for training in self._trainings())
        job = next((job for job in jobs if job.steps[-1].name == name and job.status == "succeeded"), None)
        made_by = {card.job: model for model, card in cards(manager.workspace).items()}
        models = [made_by[step.id] for step in reversed(job.steps) if step.id in made_by] if job else []
        if job is None or not models:
            raise ApiError(404, f"No fine-tuning job has a model {name[:100]!r}.", "model_not_found", "model")
        with _problem_as_refusal():
            if others := {other for model in models for other in library.dependents(model, manager)} - set(models):
                raise error("in_use.models", name=name, models=sorted(others))
            manager.stop(job.steps[-1].id)
            for model in models:
                library.delete(model, manager)
        return {"id": name, "object": "model", "deleted": True}

    def events(self, job_id: str, after: str | None = None, limit: Limit = _PAGE) -> Json:
        return page_of(self._find(job_id).events(), after, limit)

    def checkpoints(self, job_id: str, after: str | None = None, limit: Limit = _PAGE) -> Json:
        return page_of(self._find(job_id).checkpoints(), after, limit)

    def _find(self, public_id: str, prefix: str = JOB_PREFIX) -> TuningJob:
        self._manager.active()  # records the end of any job whose supervisor is gone
        for training in self._manager.store.among("train", [public_id.removeprefix(prefix)]):
            if (training.folder / REQUEST_FILE).exists():
                return TuningJob(self._manager.store.pipeline(training))
        raise ApiError(404, f"There is no {public_id[:100]!r}.", "not_found")


@contextmanager
def _problem_as_refusal() -> Iterator[None]:
    try:
        yield
    except ProblemError as refused:
        raise ApiError(400, in_full(refused.problem), refused.problem.code) from None


def _within_file_limit(request: Request) -> Request:
    """Returns the same request, whose body is refused as soon as it is known to be too large."""
    too_large = ApiError(413, f"A file may have {MAX_FILE_BYTES // MEGABYTE:,} MB.", param="file")
    if int(request.headers.get("content-length", 0)) > MAX_FILE_BYTES:
        raise too_large
    received = 0

    async def receive() -> Message:
        nonlocal received
        message = await request.receive()
        received += len(message.get("body", b""))
        if received > MAX_FILE_BYTES:
            raise too_large
        return message

    return Request(request.scope, receive)
