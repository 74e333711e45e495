"""What a deployment does once, however often its engine restarts: fetch the models, and choose the engine."""

import shlex
import shutil
from collections.abc import Iterator
from contextlib import contextmanager

from webui.core.events import Run
from webui.core.fields import as_name
from webui.core.problems import error, warning
from webui.kinds.deploy.choice import choose
from webui.kinds.deploy.result import DeployResult
from webui.kinds.deploy.room import float32_outgrows
from webui.kinds.deploy.spec import DeploySpec
from webui.models.folder import read_card
from webui.models.locate import Source, fetch
from webui.models.precision import stored_precision
from webui.serve.engine import Engine
from webui.serve.launch import Launch
from webui.system.devices import held_cards
from webui.verify.artefact import made_from


@contextmanager
def prepared_launch(spec: DeploySpec, run: Run) -> Iterator[Launch]:
    """Yields what to serve, and on which engine. A model that had to be merged for it lasts as long as the block."""
    launch = _requested_launch(spec, run)
    choice = choose(spec, launch, held_cards())
    engine = choice.engine
    if launch.flags and engine.program is None:
        raise error("invalid_option.builtin_flags")

    for note in choice.notes:
        run.events.problem(note)
    launch = on_engine(launch, engine, spec, run)

    draft = run.workspace.draft(run.job)  # the queue removes it too, if this process is killed
    try:
        if choice.merge_first:
            from webui.kinds.merge.writing import as_whole_model  # it imports torch, which a deployment would then hold

            launch = launch.model_copy(update={"source": as_whole_model(launch.source, draft, run)})
        yield launch
    finally:
        shutil.rmtree(draft, ignore_errors=True)


def _requested_launch(spec: DeploySpec, run: Run) -> Launch:
    assert spec.name
    source = fetch(spec.model, run, spec.trust_remote_code)
    adapters = [fetch(adapter, run, spec.trust_remote_code) for adapter in spec.adapters]
    return Launch(
        source=_that_fits(source, run),
        name=spec.name,
        adapters={as_name(adapter.folder.name): adapter for adapter in adapters},
        context=spec.max_length,
        batches=True,
        image_hosts=spec.image_hosts,
        flags=shlex.split(spec.engine_flags or ""),
    )


def _that_fits(source: Source, run: Run) -> Source:
    """Returns the adapter of a model that was merged in float32, if only the adapter fits the cards."""
    if source.format != "safetensors" or source.adapter or stored_precision(source) != "float32":
        return source
    sizes = float32_outgrows(source.weights, held_cards())
    adapter = made_from(source, run) if sizes else None
    if not sizes or adapter is None or read_card(source.folder).other_weights:
        return source
    run.events.problem(warning("precision_raised.serves_adapter", **sizes))
    return adapter.model_copy(update={"trust_remote_code": source.trust_remote_code})


def on_engine(launch: Launch, engine: Engine, spec: DeploySpec, run: Run) -> Launch:
    """Returns the launch for this engine, and reports that it is the one."""
    max_requests = spec.max_requests or engine.max_requests
    max_choices = max(1, min(engine.max_choices, max_requests // 2))  # one request never takes every place
    run.events.resolved(spec.changed(engine=engine.name, max_requests=max_requests))
    run.events.result(DeployResult(engine=engine.name, model=spec.name))
    return launch.model_copy(update={"engine": engine.name, "max_choices": max_choices})
