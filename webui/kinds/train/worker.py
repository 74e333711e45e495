"""Choose how a training fits, run it, again if memory runs out, and check the saved result in a fresh process."""

from webui.core.events import Run, read_state
from webui.core.problems import warning
from webui.core.workspace import read_json
from webui.kinds.train import fit, ranks, settings
from webui.kinds.train.learn import Lesson, get_ready, learn
from webui.kinds.train.spec import TrainSpec
from webui.models import load
from webui.models.folder import ADAPTER_CONFIG, read_card
from webui.models.locate import find
from webui.system.crashes import explain
from webui.system.devices import held_devices
from webui.verify.artefact import check_folder


def train(spec: TrainSpec, run: Run) -> None:
    output = run.workspace.models / spec.name
    if read_card(output).job != run.job:  # else it was interrupted during its check
        make_model(spec, run)
        load.release_memory()
    if spec.node_rank:
        return run.events.problem(warning("not_checked.other_machine"))
    run.events.output(output)
    check_folder(find(spec.name, run.workspace, trust_remote_code=spec.trust_remote_code), run)


def _choose(lesson: Lesson, run: Run) -> TrainSpec:
    asked, source = lesson.asked, lesson.source
    if source.adapter:
        asked = settings.continuing(asked, read_json(source.adapter / ADAPTER_CONFIG), source.quantize)
    devices = held_devices()
    cards = {"devices": ",".join(each.id for each in devices)} if len(devices) > 1 else {}
    found = fit.choose(asked.changed(**cards), lesson.shape, lesson.data.lengths, [*devices, devices[0]])
    for each in found.notes(asked):
        run.events.problem(each)
    chosen = found.spec.model_dump(include={"precision", "quantize", "sharding", "processes"})
    if fit.makes_weights(found.spec, lesson.shape):
        chosen["activation_checkpointing"] = found.spec.activation_checkpointing
    rows = len(lesson.data.train) // (2 if asked.objective == "dpo" else 1)
    return settings.resolve(asked.changed(**chosen), settings.Facts(rows, lesson.shape.hidden, chosen["precision"]))


def make_model(asked: TrainSpec, run: Run) -> None:
    lesson = get_ready(asked, run, run.folder)
    earlier = read_state(run.folder).resolved
    spec = TrainSpec.model_validate(earlier) if earlier else _choose(lesson, run)
    while True:
        run.events.resolved(spec)
        try:
            return ranks.launch(spec, run) if (spec.processes or 1) * spec.nodes > 1 else learn(lesson, spec, run)
        except Exception as crash:
            tried = TrainSpec.model_validate(read_state(run.folder).resolved)
            if explain(crash).code != "out_of_memory" or not (
                smaller := settings.leaner(asked, tried, lesson.data.lengths.longest)
            ):
                raise
        spec = smaller  # out here, where the traceback no longer holds the model
        again = spec.activation_checkpointing != tried.activation_checkpointing
        run.events.problem(
            warning("out_of_memory.recomputing") if again else warning("out_of_memory.retry", tokens=spec.pass_tokens)
        )
        load.release_memory()
