"""Refuse a training that can't work, and turn it into the jobs that it stands for."""

from collections.abc import Iterator
from pathlib import Path

from webui.admission.inputs import checked_base, checked_model, split_flags
from webui.admission.sizing import UNKNOWN_SIZE, cards_among, settings_for_sizing
from webui.admission.subject import checked_subject, subject_of
from webui.core.fields import flag, is_url
from webui.core.problems import ProblemError, error, parse
from webui.core.spec import JobSpec
from webui.core.workspace import Workspace
from webui.data import dataset, identity
from webui.data.conversation import Conversation
from webui.data.scorers.answers import expected_answer
from webui.data.scorers.registry import require_installed, scorers
from webui.data.sources.opening import with_absolute_paths
from webui.export.config import ExportSpec
from webui.kinds.deploy.admission import admit_as_later_step
from webui.kinds.deploy.spec import DeploySpec
from webui.kinds.generate.spec import GenerateSpec
from webui.kinds.kind import Admission
from webui.kinds.merge.spec import MergeSpec
from webui.kinds.train.need import guessed_lengths
from webui.models.folder import CONFIG, is_adapter
from webui.models.locate import local_folder, settings_folder
from webui.models.size.shape import shape_of
from webui.system import programs
from webui.system.devices import Device, list_devices
from webui.training.config import NO_SCORE, TrainSpec
from webui.training.grpo.rewards import parse_reward, with_absolute_path
from webui.training.memory import estimation
from webui.training.memory.pipeline import Served, plan_pipeline
from webui.training.objective_traits import objective_traits
from webui.training.race.candidates import as_candidate, swept_changes

MERGED = "-merged"  # after the training's name, for the model that --deploy merges
_EXPORTED = "-int4"
_MOST_BYTES_PER_TOKEN = 6
FIXED_BY_ADAPTER = ("lora_rank", "lora_alpha", "lora_targets", "add_tokens", "method")
_FOR_ADAPTERS = ("lora_rank", "lora_alpha", "lora_targets", "lora_dropout")


def _is_set(spec: TrainSpec, name: str) -> bool:
    return getattr(spec, name) != TrainSpec.model_fields[name].default


def check(spec: TrainSpec, workspace: Workspace, devices: list[Device]) -> None:
    """Raises a ProblemError if the options clash with each other, with the model or with this machine."""
    identity.require_name(spec)
    if spec.batch_size % (spec.gradient_accumulation or 1):
        raise error("invalid_option.accumulation", parts=spec.gradient_accumulation, batch=spec.batch_size)
    folder = local_folder(spec.model, workspace)
    fixed_options = [name for name in FIXED_BY_ADAPTER if _is_set(spec, name)]
    if fixed_options and is_adapter(settings_folder(spec.model, workspace)):
        raise error("invalid_option.continued", option=flag(fixed_options[0]), adapter=Path(spec.model).name)
    for name in objective_traits()[spec.objective].needs:
        if not _is_set(spec, name):
            raise error("invalid_option.missing", option=flag(name))
    if clashes := list(_clashing_options(spec)):
        one, other = clashes[0]
        raise error("invalid_option.together", one=one, other=other)
    if folder and (folder / CONFIG).exists():
        estimation.require_possible(spec, shape_of(folder))
    if spec.slurm_partition:
        _check_slurm(spec)
    else:
        _check_machines(spec)
        _check_devices(spec, devices)
    if spec.quantize == "nf4":
        programs.require_module("bitsandbytes")
    require_installed(spec.score)
    if spec.report_to != "none":
        programs.require_module(spec.report_to)


def _clashing_options(spec: TrainSpec) -> Iterator[tuple[str, str]]:
    """Yields each pair of options that can't be used together, as the user would have written them."""
    if spec.method == "full" and spec.quantize == "nf4":
        yield "--method full", "--quantize nf4"
    if spec.sharding == "fsdp" and spec.quantize == "nf4":
        yield "--sharding fsdp", "--quantize nf4"
    if spec.sharding == "layers" and (spec.processes or 1) * spec.nodes > 1:
        yield "--sharding layers", "--processes"
    if spec.learning_rate and _is_set(spec, "learning_rate_factor"):
        yield "--learning-rate", "--learning-rate-factor"
    if spec.is_race and spec.nodes > 1:
        yield "--sweep" if spec.sweep else "--time-budget", "--nodes"
    if spec.max_steps and "epochs" in spec.swept_values:
        yield "--sweep epochs", "--max-steps"
    objective = objective_traits()[spec.objective]
    needed_by_others = {name for other in objective_traits().values() for name in other.needs} - set(objective.needs)
    for name in sorted({*objective.refuses, *needed_by_others}):
        if _is_set(spec, name):
            yield flag(name), f"--objective {spec.objective}"
    if objective.samples_replies:  # it samples with the weights that are being trained, in one process
        ways = {"--processes": (spec.processes or 1) > 1, "--nodes": spec.nodes > 1}
        ways |= {"--sharding fsdp": spec.sharding == "fsdp", "--method full": spec.method == "full"}
        yield from ((way, f"--objective {spec.objective}") for way, is_asked in ways.items() if is_asked)
    if spec.replay and not objective.imitates_answers:
        yield "--replay", f"--objective {spec.objective}"
    if spec.score not in (None, NO_SCORE) and not spec.eval_fraction and not spec.eval_data:
        yield "--score", "--eval-fraction 0"
    if spec.keep_best or spec.patience:
        if not spec.eval_fraction and not spec.eval_data:
            yield "--keep-best", "--eval-fraction 0"
        if spec.save_steps:
            yield "--keep-best", "--save-steps"
    if spec.method == "full":
        for name in _FOR_ADAPTERS:
            if _is_set(spec, name):
                yield "--method full", flag(name)


def _check_slurm(spec: TrainSpec) -> None:
    for name in ("devices", "node_rank", "rendezvous"):  # Slurm chooses these
        if _is_set(spec, name):
            raise error("invalid_option.together", one="--slurm-partition", other=flag(name))
    if spec.slurm_gpus and (spec.processes or 1) > spec.slurm_gpus:
        raise error("invalid_option.processes", count=spec.processes, devices=spec.slurm_gpus)
    split_flags(spec.slurm_flags)
    programs.require("sbatch")


def _check_machines(spec: TrainSpec) -> None:
    if any(_is_set(spec, name) for name in ("slurm_gpus", "slurm_time", "slurm_flags")):
        raise error("invalid_option.missing", option="--slurm-partition")
    if spec.node_rank >= spec.nodes or (spec.nodes > 1) != bool(spec.rendezvous):
        raise error("invalid_option.nodes")


def _check_devices(spec: TrainSpec, devices: list[Device]) -> None:
    named = [device for device in devices if device.id in (spec.devices or "").split(",")]
    accelerators = devices[:-1]  # the CPU is last
    usable = named or accelerators or devices
    processes = spec.processes or 1
    if usable[0].id != "cpu" and processes > len(usable):
        raise error("invalid_option.processes", count=spec.processes, devices=len(usable))
    slices = [device.id for device in usable if device.is_slice]
    if slices and (processes > 1 or spec.sharding in ("fsdp", "layers")):
        raise error("invalid_option.slice", device=slices[0])
    if spec.sharding == "fsdp" and (spec.processes or len(usable)) * spec.nodes < 2:
        raise error("invalid_option.sharding")


def admit(spec: TrainSpec, admission: Admission) -> list[JobSpec]:
    """Returns the training, and the jobs that deploy its result if those are asked for."""
    workspace = admission.workspace
    spec = _with_checked_bases(spec, workspace).changed(**with_absolute_paths(spec))
    if spec.teacher:
        teacher = _checked_teacher(spec, spec.teacher, workspace)
        # The teacher reads the student's rows, so those must have the prompt that it needs.
        spec = spec.changed(teacher=teacher, system=spec.system or subject_of(teacher, workspace).card.system)
    if spec.takes_prompts:
        spec = spec.changed(reward=[with_absolute_path(entry) for entry in spec.reward], processes=spec.processes or 1)
    candidates = [as_candidate(spec, changes) for changes in swept_changes(spec)]
    for training in (spec, *candidates):
        check(training, workspace, list_devices())
    try:
        rows = dataset.read_beginning(spec).rows
        _check_rewards(spec, rows)
        if held_out_source := dataset.held_out_source(spec):
            dataset.read_beginning(held_out_source)
    except ProblemError as refusal:
        raise dataset.with_fix(refusal, spec) from None
    ways = {_way_to_serve(candidate, rows, workspace) for candidate in candidates}
    if not spec.deploy or spec.node_rank:
        return [spec]
    if len(ways) > 1:  # the later jobs depend on which base wins
        raise error("invalid_option.together", one="--sweep", other="--deploy")
    return [spec, *_steps_to_an_endpoint(spec, ways.pop(), admission)]


def _with_checked_bases(spec: TrainSpec, workspace: Workspace) -> TrainSpec:
    checked = (checked_base(checked_model(base, workspace), workspace, may_be_adapter=True) for base in spec.bases)
    bases = list(filter(None, checked))
    values_by_option = spec.swept_values
    if values_by_option.get("model"):
        values_by_option["model"] = bases
    sweep = [f"{option}={','.join(values)}" for option, values in values_by_option.items()]
    return spec.changed(model=bases[0], sweep=sweep)


def _check_rewards(spec: TrainSpec, rows: list[Conversation]) -> None:
    for reward in map(parse_reward, spec.reward):
        if reward.sort == "judge" and not spec.judge_url:
            raise error("invalid_option.missing", option="--judge-url")
        if reward.sort == "scorer":
            require_installed(reward.argument)
            if scorers()[reward.argument].needs_answer and not any(row.text or expected_answer(row) for row in rows):
                raise error("invalid_option.reward_needs_answers", reward=reward.argument, file=Path(spec.data).name)


def answers_instead(training: TrainSpec, teacher: str) -> GenerateSpec:
    """Returns the job in which the teacher answers the training's questions, for one that can't be distilled."""
    shared = training.model_dump(include=set(GenerateSpec.options()) & set(TrainSpec.options()))
    own = {"teacher": teacher, "task": "answer", "instruction": training.system, "devices": None}
    return GenerateSpec.model_validate(shared | own)


def _checked_teacher(spec: TrainSpec, teacher: str, workspace: Workspace) -> str:
    """A server does not give the log-probabilities of another's text, but it can write answers."""
    if is_url(teacher.strip()) or subject_of(teacher, workspace).route:
        teacher = checked_subject(teacher, workspace)
        raise error("invalid_option.served_teacher", teacher=teacher, action=answers_instead(spec, teacher))
    teacher = checked_model(teacher, workspace)
    checked_base(teacher, workspace, may_be_adapter=True)
    return teacher


def _way_to_serve(spec: TrainSpec, rows: list[Conversation], workspace: Workspace) -> Served:
    """Raises if some step would not fit the cards. The rows are taken to be short, as the worker looks again."""
    devices = list_devices()
    if not cards_among(devices, spec.devices):
        return "whole"
    try:
        source = settings_for_sizing(spec.model, workspace, devices)
        lengths = guessed_lengths(spec, source, rows, _MOST_BYTES_PER_TOKEN)
        asked = spec.changed(quantize=spec.quantize or source.quantize_option)
        pipeline = plan_pipeline(asked, shape_of(source.weights), lengths, devices)
    except UNKNOWN_SIZE:
        return "whole"
    if pipeline.refusal:
        raise ProblemError(pipeline.refusal)
    return pipeline.served


def _steps_to_an_endpoint(spec: TrainSpec, served: Served, admission: Admission) -> list[JobSpec]:
    has_several_devices = "," in (spec.devices or "")
    shared = {"devices": None if has_several_devices else spec.devices, "trust_remote_code": spec.trust_remote_code}
    steps: list[JobSpec] = []
    model = spec.name
    if served == "int4":
        model = spec.name + _EXPORTED
        steps.append(parse(ExportSpec, shared | {"model": spec.name, "format": "int4", "name": model}))
    elif served == "whole" and spec.method != "full":
        model = spec.name + MERGED
        steps.append(parse(MergeSpec, shared | {"adapter": spec.name, "name": model}))
    deployment = parse(DeploySpec, shared | {"model": model, "name": spec.name})
    return [*steps, admit_as_later_step(deployment, admission)]
