"""The memory that a training asks the queue for. The worker chooses again, once it has tokenized the rows."""

from webui.admission.need import Need
from webui.admission.sizing import UNKNOWN_SIZE, Footprint, engine_need, least_need, settings_for_sizing
from webui.core.workspace import Workspace
from webui.data.conversation import Conversation
from webui.data.dataset import read_beginning
from webui.data.tokenize.tokenized import text_window
from webui.models.locate import Source
from webui.models.size.shape import shape_of
from webui.models.size.sizes import sizes_of
from webui.system.devices import Device, list_devices
from webui.training.config import TrainSpec
from webui.training.memory import estimation
from webui.training.race.candidates import as_candidate, swept_changes

_BYTES_PER_TOKEN = 3
_TEMPLATE_TOKENS = 32


def guessed_lengths(
    spec: TrainSpec, source: Source, rows: list[Conversation], bytes_per_token: int = _BYTES_PER_TOKEN
) -> estimation.Lengths:
    """Returns the rows' lengths in tokens, guessed from their bytes."""
    context = sizes_of(source.weights).context
    lengths = []
    for row in rows:
        row_bytes = sum(len(text.encode()) for text in row.texts)
        limit = text_window(spec.max_length, context) if row.text else min(spec.max_length or context, context)
        lengths.append(min(row_bytes // bytes_per_token + _TEMPLATE_TOKENS, limit))
    lengths = lengths or [1]
    return estimation.Lengths(longest=max(lengths), mean=sum(lengths) // len(lengths))


def training_need(spec: TrainSpec, source: Source, devices: list[Device]) -> Need:
    has_several_gpus = len(devices) > 2  # only then do the lengths decide how many it gets
    lengths = guessed_lengths(spec, source, read_beginning(spec).rows) if has_several_gpus else estimation.Lengths()
    asked = spec.changed(quantize=spec.quantize or source.quantize_option)
    chosen = estimation.choose(asked, shape_of(source.weights), lengths, devices)
    device = spec.devices
    if not device and len(chosen.devices) > 1:
        device = ",".join(card.id for card in chosen.devices)
    # Trainings on a CPU take turns and size their micro-batches to what is free, so they reserve only their weights.
    cpu_bytes = Footprint.of(source).on_cpu()
    return Need(role="training", gpu_bytes=chosen.needed_bytes, cpu_bytes=cpu_bytes, device=device)


def need(spec: TrainSpec, workspace: Workspace) -> Need | None:
    if spec.slurm_partition:
        return None
    needs = [_need_of(as_candidate(spec, changes), workspace) for changes in swept_changes(spec)]
    largest = max(needs, key=lambda need: need.gpu_bytes or 0)
    return largest.model_copy(update={"cpu_bytes": max(need.cpu_bytes for need in needs)})


def _need_of(spec: TrainSpec, workspace: Workspace) -> Need:
    devices = list_devices()
    try:
        own = training_need(spec, settings_for_sizing(spec.model, workspace, devices), devices)
    except UNKNOWN_SIZE:
        own = least_need(spec, "training")
    if spec.teacher:  # it is loaded first, and alone. What does not fit the card stays on the CPU.
        own.cpu_bytes = max(own.cpu_bytes, engine_need(spec, spec.teacher, workspace).cpu_bytes)
    return own
