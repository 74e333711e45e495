"""All that a training knows before it loads the model: the model's files, its template, and the tokenized rows."""

from dataclasses import dataclass
from pathlib import Path

from webui.core.events import Run
from webui.core.problems import error, warning
from webui.core.workspace import read_json, write_json
from webui.data.snapshot import snapshot
from webui.data.tokenize.chat_format import ChatFormat
from webui.data.tokenize.tokenized import text_window
from webui.models.folder import CONFIG, has_template
from webui.models.locate import Source, fetch
from webui.models.prompting.tokenizer import load_format
from webui.models.provenance.identity import weights_identity
from webui.models.size.shape import Shape, shape_of
from webui.models.size.sizes import sizes_of
from webui.models.stored.tensors import read_tensors
from webui.training.config import TrainSpec
from webui.training.model import preflight
from webui.training.plan import has_plan, read_plan
from webui.training.rows.prepare import Prepared, prepare


@dataclass(frozen=True)
class TrainingInputs:
    request: TrainSpec  # with its length limit settled. The fixes that a problem offers are changes to it.
    source: Source
    shape: Shape
    chat: ChatFormat
    data: Prepared


def _fetch_same_model(request: TrainSpec, run: Run) -> Source:
    """Fetches the model. A resumed job gets the revision that it began with, and refuses other weights."""
    pins_file = run.folder / "base.json"
    pins = read_json(pins_file)
    source = fetch(request.model, run, request.trust_remote_code, revision=pins.get("revision"))
    identity = None if source.revision and not source.adapter else weights_identity(source.folder)
    has_checkpoints = any(run.folder.glob("checkpoints/*"))
    if has_checkpoints and pins.get("weights") not in (None, identity):
        raise error("wrong_base.resumed", model=request.model)
    write_json(pins_file, {"revision": source.revision, "weights": identity})
    return source


def load_inputs(request: TrainSpec, run: Run, notes_folder: Path) -> TrainingInputs:
    """Fetches the model and tokenizes the rows. `notes_folder` takes the lists of rows left out and held out."""
    events = run.events
    rows, held_out = snapshot(request, run.folder, events)

    source = _fetch_same_model(request, run)

    events.phase("preparing")
    read_tensors(source.weights)  # a missing or truncated file is reported before the data is prepared
    if request.method == "full":  # the result must be the whole model again
        source.vision = "vision_config" in read_json(source.weights / CONFIG)
    elif source.vision and not source.adapter:
        source.vision = any(row.images for row in rows)
    chat = load_format(source, request)
    preflight.check_precision(request, source)
    if not has_template(source.tokenizer):
        events.problem(warning("no_template.any", model=request.model))

    context = sizes_of(source.weights).context
    settled_limit = read_plan(run.folder).resolved.max_length if has_plan(run.folder) else None
    limit = min(settled_limit or request.max_length or context, context)
    may_cut = limit in (settled_limit, request.max_length)  # only on the user's say
    data = prepare(request, rows, held_out, chat, limit, notes_folder, events, run.folder, may_cut)
    for template_warning in preflight.template_warnings(chat, data.systems):
        events.problem(template_warning)
    needed = max(text_window(request.max_length, limit), data.lengths.longest)
    return TrainingInputs(request.changed(max_length=needed), source, shape_of(source.weights), chat, data)
