"""The options of a training, and of the preview of its data."""

from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from pydantic import model_validator

from webui.core.fields import Address, Holds, Lines, Name, Url, option
from webui.core.spec import Dtype, ModelJob, trust_option
from webui.data.options import DataOptions, TokenOptions
from webui.data.scorers.registry import scorers
from webui.training.objective_traits import objective_traits

PRESET_RANKS = {"quick": 8, "standard": 16, "thorough": 32}
NO_SCORE = "none"
USUAL_REPLAY = 0.2
USUAL_MINUTES = 15
_APPLY_TO_REVIEWED_DATA = ("system", "eval_fraction", "seed")

Method = Literal["lora", "dora", "rslora", "full"]
Schedule = Literal["cosine", "linear", "constant"]
Sharding = Literal["none", "fsdp", "layers"]
ReportTo = Literal["none", "tensorboard", "wandb"]

if TYPE_CHECKING:
    ObjectiveName = str
    ScoreName = str
else:
    ObjectiveName = Literal[tuple(objective_traits())]
    ScoreName = Literal[(*scorers(), NO_SCORE)]

_OBJECTIVE_HELP = " ".join(f"{name}: {objective.learns_from}." for name, objective in objective_traits().items())


def _swept_values(lines: list[str]) -> dict[str, list[str]]:
    values_by_option = {}
    for line in lines:
        written_option, _, written_values = line.replace("，", ",").partition("=")
        name = written_option.strip().lstrip("-").replace("-", "_")
        # A folder's name may have spaces.
        values = written_values.split(",") if name == "model" else written_values.replace(",", " ").split()
        values_by_option[name] = list(dict.fromkeys(filter(None, map(str.strip, values))))
    return values_by_option


class LearningOptions(TokenOptions):
    """The options that decide what a model learns from the rows."""

    objective: ObjectiveName = option("sft", "Learn from", _OBJECTIVE_HELP)

    @property
    def takes_prompts(self) -> bool:
        return objective_traits()[self.objective].samples_replies

    @property
    def uses_every_column(self) -> bool:
        return self.takes_prompts  # a reward function is given them


class PreviewOptions(LearningOptions):
    """Show how data is read, and what a model would learn from it."""

    model: str | None = option(
        None, "Base model", "Show the rows as this model's template renders them.", holds="model"
    )
    trust_remote_code: bool = trust_option()


class TrainSpec(ModelJob, LearningOptions):
    """Fine-tune a model, then check the result."""

    kind: Literal["train"] = "train"
    model: str = option(
        ...,
        "Base model",
        "A hub id, a folder, a model in the workspace, or an adapter to go on from.",
        holds="model",
        may_be_swept=True,
    )
    name: Name = option(..., "Name", "What to call the result.", holds="text")
    preset: Literal["quick", "standard", "thorough", "timed"] = option(
        "standard", "Effort", "Sets the epochs and the rank, unless you set them. timed goes by the time budget."
    )
    time_budget: float | None = option(
        None,
        "Minutes",
        f"Race as many settings as there is time for, and check the best. {USUAL_MINUTES} for the timed preset.",
        gt=0,
        le=10_000,
    )
    deploy: bool = option(False, "Then merge and deploy", "Each step starts only if the one before passed its check.")
    teacher: str | None = option(
        None,
        "Teacher to distil",
        "For distillation: a model with the same tokenizer, usually a larger one.",
        holds="model",
        blank="none",
    )
    reward: Lines = option(
        [],
        "Rewards",
        "For GRPO, each one of: a score's name, regex:PATTERN, length:TOKENS, judge, FILE.py. 0.5*NAME weights it.",
        holds="reward",
    )
    group_size: int = option(8, "Group size", "Replies that are sampled for each prompt.", ge=2, le=256)
    max_reply_tokens: int = option(256, "Longest reply", "In tokens. A longer one is cut.", ge=1)
    reward_timeout: float = option(
        60, "Reward's time limit", "The seconds that a reward may take for one group.", gt=0, le=86400
    )
    judge_url: Url | None = option(
        None, "Judge's URL", "An OpenAI-compatible API. It is sent the rows and replies.", holds="host", blank="none"
    )
    judge_model: str | None = option(None, "Judge's model", "Needed if the URL has several.", holds="text")
    replay: float | None = option(
        None,
        "Replay",
        "Against forgetting: the share of rows, such as 0.2, that are the base model's own answers to general prompts.",
        ge=0,
        le=0.9,
        group="optimiser",
        blank="none",
    )
    score: ScoreName | None = option(
        None,
        "Task score",
        "On the held-out rows. By default the one that suits them, if a tenth of the run's time allows.",
        group="run",
    )
    epochs: float | None = option(
        None, "Epochs", "Passes over the data.", gt=0, le=1000, group="optimiser", may_be_swept=True
    )
    max_steps: int | None = option(
        None, "Steps", "Train for exactly this many steps, whatever the epochs.", ge=1, group="optimiser"
    )
    batch_size: int = option(
        8, "Batch size", "Rows per optimiser step.", ge=1, le=65536, group="optimiser", may_be_swept=True
    )
    gradient_accumulation: int | None = option(
        None,
        "Accumulation",
        "Split each batch into this many parts. By default as the memory demands.",
        ge=1,
        group="memory",
    )
    pass_tokens: int | None = option(
        None, "Tokens per pass", "The most that go through the model at once.", ge=2, group="memory"
    )
    padded_batches: bool = option(False, "Padded batches", "Compute every row in full, not a shared beginning once.")
    learning_rate: float | None = option(
        None,
        "Learning rate",
        "By default from the model's width, its weights and the batch size.",
        gt=0,
        le=1,
        group="optimiser",
        may_be_swept=True,
    )
    learning_rate_factor: float = option(
        1.0, "Learning rate's factor", "Multiplies the default learning rate.", gt=0, le=100, group="optimiser"
    )
    schedule: Schedule = option(
        "linear", "Schedule", "How the learning rate falls after the warm-up.", group="optimiser"
    )
    warmup_fraction: float = option(
        0.1, "Warm-up", "The share of steps in which the rate rises.", ge=0, lt=1, group="optimiser"
    )
    weight_decay: float = option(0.0, "Weight decay", "AdamW's pull towards zero.", ge=0, le=1, group="optimiser")
    max_grad_norm: float = option(
        1.0, "Gradient clipping", "The largest gradient norm; 0 turns it off.", ge=0, group="optimiser"
    )
    beta: float = option(
        0.1,
        "Preference strength",
        "For DPO and KTO. Higher stays nearer to the start.",
        gt=0,
        le=10,
        group="optimiser",
        may_be_swept=True,
    )
    method: Method = option(
        "lora", "Method", "A LoRA adapter, one of two variants, or full fine-tuning of the language model."
    )
    lora_rank: int | None = option(
        None, "LoRA rank", "The adapter's capacity.", ge=1, le=1024, group="adapter", may_be_swept=True
    )
    lora_alpha: float | None = option(
        None, "LoRA alpha", "The adapter's scale. By default 32, at any rank.", gt=0, group="adapter", may_be_swept=True
    )
    lora_dropout: float = option(0.0, "LoRA dropout", "Dropout on the adapter's input.", ge=0, lt=1, group="adapter")
    lora_targets: str | None = option(
        None,
        "LoRA targets",
        "Layer names with commas between, such as q_proj,v_proj or experts. By default all linear layers and experts.",
        group="adapter",
        holds="text",
    )
    precision: Dtype | None = option(
        None,
        "Precision",
        "By default 16 bits on an NVIDIA GPU. Elsewhere float32, with matmuls in bfloat16 on a CPU that has them.",
        group="memory",
    )
    quantize: Literal["nf4", "none"] | None = option(
        None, "4-bit loading", "QLoRA. By default only on a GPU that the model would not fit otherwise.", group="memory"
    )
    processes: int | None = option(
        None, "Processes", "On each machine. By default one for each device.", ge=1, le=64, group="machines"
    )
    sharding: Sharding | None = option(
        None,
        "Sharding",
        "fsdp splits each layer; layers gives each card some. By default only if memory demands it.",
        group="machines",
    )
    nodes: int = option(
        1, "Machines", "Without Slurm, each runs the same command, with its own rank.", ge=1, le=256, group="machines"
    )
    node_rank: int = option(
        0, "This machine's rank", "From 0. The result is saved on rank 0.", ge=0, le=255, group="machines"
    )
    rendezvous: Address | None = option(
        None,
        "Rendezvous",
        "host:port of rank 0, as every machine reaches it.",
        group="machines",
        holds="host",
        blank="none",
    )
    slurm_partition: str | None = option(
        None, "Slurm partition", "Train there, through sbatch.", group="machines", holds="text", blank="none"
    )
    slurm_gpus: int = option(1, "GPUs on each node", "For Slurm. 0 trains on its CPUs.", ge=0, le=64, group="machines")
    slurm_time: str | None = option(
        None,
        "Slurm's time limit",
        "Such as 4:00:00. A job that reaches it is submitted again, and resumes.",
        group="machines",
        holds="text",
    )
    slurm_flags: str | None = option(
        None, "sbatch flags", "Such as --account=lab --mem=64G.", group="machines", holds="code", blank="none"
    )
    activation_checkpointing: Literal["on", "partial", "off"] | None = option(
        None,
        "Activation checkpointing",
        "Less memory, slower steps. Partial recomputes only the layers that don't fit, and is the default if any.",
        group="memory",
    )
    eval_steps: int | None = option(None, "Evaluate every", "Steps between held-out losses.", ge=1, group="run")
    save_steps: int | None = option(None, "Save every", "Steps between checkpoints to resume from.", ge=1, group="run")
    keep_checkpoints: int = option(
        2, "Checkpoints kept", "The latest ones. Each can be merged or chatted with.", ge=2, group="run"
    )
    keep_best: bool = option(
        False,
        "Keep the best",
        "End with the lowest held-out loss, or the highest task score if you chose one or train by reward.",
        group="run",
    )
    patience: int | None = option(
        None,
        "Stop early",
        "After this many evaluations without a better one. It keeps the best.",
        ge=1,
        group="run",
        blank="none",
    )
    sweep: Lines = option(
        [],
        "Sweep",
        "Such as learning_rate=1e-4,3e-4 or model=A,B. Each mix runs in a race, and the winner becomes the model.",
        group="run",
        holds="text",
    )
    report_to: ReportTo = option(
        "none",
        "Also report to",
        "TensorBoard's files go into the job's folder. Weights & Biases uses its own login.",
        group="run",
    )

    @model_validator(mode="before")
    @classmethod
    def _swept_bases_need_no_model(cls, values: Any) -> Any:
        if isinstance(values, dict) and isinstance(values.get("sweep"), list) and not values.get("model"):
            bases = _swept_values([str(line) for line in values["sweep"]]).get("model")
            return values | {"model": bases[0]} if bases else values
        return values

    @property
    def swept_values(self) -> dict[str, list[str]]:
        """Each swept option's values, as they were written."""
        return _swept_values(self.sweep)

    @property
    def bases(self) -> list[str]:
        return self.swept_values.get("model") or [self.model]

    def texts_holding(self, holds: Holds) -> list[str]:
        swept_bases = self.swept_values.get("model", []) if holds == "model" else []
        return list(dict.fromkeys(super().texts_holding(holds) + swept_bases))

    @property
    def budget_seconds(self) -> float | None:
        minutes = self.time_budget or (USUAL_MINUTES if self.preset == "timed" else None)
        return minutes and 60 * minutes

    @property
    def fixed_preset(self) -> str:
        """The preset that gives the epochs and the rank. A timed race begins with the standard ones."""
        return "standard" if self.preset == "timed" else self.preset

    @property
    def is_race(self) -> bool:
        return bool(self.sweep or self.budget_seconds)

    @property
    def reply_room(self) -> int:
        """The tokens that sampling may add to a row."""
        return self.max_reply_tokens if self.takes_prompts else 0

    def on_reviewed_data(self, file: Path, held_out_file: Path | None, name: str) -> "TrainSpec":
        """Returns the same training, on a file that has all of its rows as they were read."""
        reset = [field for field in DataOptions.options() if field not in (*_APPLY_TO_REVIEWED_DATA, "data")]
        changes = {field: DataOptions.model_fields[field].default for field in reset}
        if held_out_file:
            changes["eval_data"] = str(held_out_file)
        return self.changed(**changes, data=str(file), name=name)

    def node_commands(self) -> list[str]:
        """Returns the command to run on each machine, by rank, if there are several."""
        if self.nodes == 1 or self.slurm_partition:
            return []
        return [self.changed(node_rank=rank).command() for rank in range(self.nodes)]

    @property
    def job_name(self) -> str:
        return self.name
