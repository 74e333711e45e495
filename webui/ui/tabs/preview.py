"""What the Train tab shows of its data before it starts: how it reads, its tokens, and whether it fits."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from threading import Lock
from typing import Any

import gradio as gr

from webui.core.problems import ProblemError, parse
from webui.data.dataset import Dataset
from webui.data.report.survey import Survey, survey
from webui.models.locate import identity_of
from webui.training.config import PreviewOptions, TrainSpec
from webui.training.rows.preview import Preview, preview
from webui.ui.context import Context
from webui.ui.widgets import QUIET, Updates, notice_area

# Beside the preview's own options, the memory estimate depends on these.
MEMORY_FIELDS = (
    *("deploy", "devices", "preset", "method", "quantize", "precision", "sharding", "processes"),
    *("batch_size", "lora_rank", "group_size", "max_reply_tokens"),
)
_preview_lock = Lock()  # a preview is a process that imports transformers


@lru_cache(maxsize=32)
def _cached_preview(options_json: str, _content_hash: int, _model_identity: str | None) -> Preview:
    """The last two are only part of the cache's key, so that a file or a model that has changed is previewed again."""
    return preview(PreviewOptions.model_validate_json(options_json))


@dataclass(frozen=True)
class _Request:
    options: PreviewOptions
    values: dict[str, Any]
    survey: Survey
    content_hash: int

    @property
    def model(self) -> str:
        return Path(self.options.model or "").name


@dataclass
class Wanted:
    """What one browser waits for. Handlers that overlap share it, so a slow one sees that it is no longer wanted."""

    request: _Request | None = None


class PreviewBox:
    def __init__(self, context: Context) -> None:
        self._context = context
        self.area = notice_area("tp-preview-area")
        self.wanted = gr.State(Wanted())

    def hidden(self, wanted: Wanted) -> Updates:
        wanted.request = None
        return {self.area: ""}

    def begun(self, wanted: Wanted, beginning: Dataset, options: PreviewOptions, values: dict[str, Any]) -> Updates:
        """Returns what needs no tokenizer, and notes what `finish_on` is to add some seconds later."""
        content_hash = hash(tuple(text for row in beginning.rows for text in row.texts))
        request = _Request(options, values, survey(beginning, options), content_hash)
        if wanted.request and (wanted.request.values, wanted.request.content_hash) == (values, content_hash):
            return {}
        wanted.request = request
        return {self.area: self._context.panels.data_preview(request.survey, request.model)}

    def finish_on(self, event: Callable[..., Any]) -> None:
        event(self._with_tokens, self.wanted, self.area, trigger_mode="always_last", **QUIET)

    def _with_tokens(self, wanted: Wanted) -> Any:
        context = self._context
        with _preview_lock:
            request = wanted.request
            if request is None:
                return gr.skip()
            try:
                identity = identity_of(request.options.model or "", context.manager.workspace)
                tokens = _cached_preview(request.options.model_dump_json(), request.content_hash, identity)
                pipeline = tokens.pipeline(parse(TrainSpec, request.values | {"name": "preview"}, context.words))
                shown = context.panels.data_preview(request.survey, request.model, tokens=tokens, pipeline=pipeline)
            except ProblemError as failure:
                shown = context.panels.data_preview(request.survey, request.model, failure=failure.problem)
        return shown if wanted.request is request else gr.skip()
