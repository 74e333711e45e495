"""What a deployment does once, however often its engine restarts: fetch the models, and choose the engine."""

import shlex
import shutil
from collections.abc import Iterator
from contextlib import contextmanager

from webui.core.events import Run
from webui.core.fields import as_name
from webui.core.problems import Problem, error
from webui.kinds.deploy.choice import choose
from webui.kinds.deploy.result import DeployResult
from webui.kinds.deploy.room import float32_outgrows
from webui.kinds.deploy.spec import DeploySpec
from webui.kinds.merge.writing import as_whole_model
from webui.models.locate import Source, fetch
from webui.models.precision import stored_precision
from webui.serve.launch import Launch
from webui.system.devices import held_cards
from webui.verify.artefact import made_from


@contextmanager
def prepared_launch(spec: DeploySpec, run: Run) -> Iterator[Launch]:
    """Yields what to serve, and on which engine. A model that had to be merged for it lasts as long as the block."""
    launch = _requested_launch(spec, run)
    choice = choose(spec, launch, on_gpu=bool(held_cards()))
    engine = choice.engine
    if launch.flags and engine.program is None:
        raise error("invalid_option.builtin_flags")

    size_warning = _float32_warning(spec, launch.source, run)
    for note in choice.notes:
        run.events.problem(note)
    if size_warning:
        run.events.problem(size_warning)
    max_requests = spec.max_requests or engine.max_requests
    launch.max_choices = max(1, min(engine.max_choices, max_requests // 2))  # one request never takes every place
    run.events.resolved(spec.changed(engine=engine.name, max_requests=max_requests))
    run.events.result(DeployResult(engine=engine.name, model=spec.name))

    draft = run.workspace.draft(run.job)  # the queue removes it too, if this process is killed
    try:
        source = as_whole_model(launch.source, draft, run) if choice.merge_first else launch.source
        yield launch.model_copy(update={"source": source, "engine": engine.name})
    finally:
        shutil.rmtree(draft, ignore_errors=True)


def _requested_launch(spec: DeploySpec, run: Run) -> Launch:
    assert spec.name
    source = fetch(spec.model, run, spec.trust_remote_code)
    adapters = [fetch(adapter, run, spec.trust_remote_code) for adapter in spec.adapters]
    return Launch(
        source=source,
        name=spec.name,
        adapters={as_name(adapter.folder.name): adapter for adapter in adapters},
        context=spec.max_length,
        batches=True,
        image_hosts=spec.image_hosts,
        flags=shlex.split(spec.engine_flags or ""),
    )


def _float32_warning(spec: DeploySpec, source: Source, run: Run) -> Problem | None:
    """Returns a warning if the model was merged in float32, and is too large for cards that its adapter would fit."""
    if source.format != "safetensors" or source.adapter:
        return None
    adapter = made_from(source, run)
    if adapter is None or stored_precision(source) != "float32":
        return None
    return float32_outgrows(source.weights, held_cards(), unmerged=spec.changed(model=str(adapter.folder)))
