"""What a job is: one typed model per kind.

Controls, flags, the YAML file and the reference page are all derived from these fields. `None` means "choose for
me". The Chinese title and help of each field are in `locales/zh/fields.yaml`.
"""

import re
import shlex
from typing import Annotated, Any, Literal

from pydantic import Field, TypeAdapter, model_validator

from webui.fields import Address, Amount, Encoding, Lines, Name, Options, Url, is_url, option

PRESET_RANKS = {"quick": 8, "standard": 16, "thorough": 32}


EngineName = Literal["builtin", "vllm", "llama.cpp"]
Quant = Literal["f16", "q8_0", "q4_k_m", "all"]
Metric = Literal["exact_match", "final_number", "valid_json", "rouge_l", "chrf", "judge"]
Dtype = Literal["float32", "bfloat16", "float16"]


_TRUST = option(
    False, "Run the model's own code", "Some models ship Python code. Allow it only if you trust their author."
)


class DataOptions(Options):
    """Which rows to train on, and how to read them."""

    data: str = option(..., "Data", "A table, JSON or text file, a zip, a folder, or a dataset's id on the hub.")
    data_part: str | None = option(
        None, "Part", "The sheet, the file in a folder or zip, or the dataset_info.json entry, if there are several."
    )
    prompt_column: str | None = option(None, "Question column", "Needed only when the columns are ambiguous.")
    answer_column: str | None = option(None, "Answer column", "Needed only when the columns are ambiguous.")
    skip_bad_rows: bool = option(False, "Skip bad rows", "Go on even if more than a fifth of the rows are unusable.")
    raw_text: bool = option(False, "Raw text", "Learn the text itself, or the question column, with no chat template.")
    encoding: Encoding | None = option(None, "Encoding", "Such as gbk or big5. By default told from the bytes.")
    data_rows: Amount | None = option(None, "Rows to take", "A count such as 1000, or a weight such as 0.5x or 2x.")
    mix: Lines = option([], "More data", "Other sources, each as SOURCE, SOURCE#1000, SOURCE#2x or SOURCE::PART.")
    identity_name: str | None = option(None, "Model's name", "Adds rows that teach the model this name.")
    identity_author: str | None = option(None, "Model's author", "Who it should say made it.")
    identity_name_zh: str | None = option(None, "Name in Chinese", "By default the same name.")
    identity_author_zh: str | None = option(None, "Author in Chinese", "By default the same author.")
    identity_rows: int | None = option(
        None, "Identity rows", "By default a tenth of the other rows, from 100 to 1,000.", ge=1, le=1_000_000
    )
    system: str | None = option(None, "System prompt", "Given to every row that has none of its own.")
    eval_fraction: float = option(0.1, "Held-out share", "Rows kept out of training, 500 at most.", ge=0, le=0.5)
    eval_data: str | None = option(
        None, "Held-out data", "A source to take the held-out rows from, in place of a share."
    )
    seed: int = option(42, "Seed", "Fixes the samples, the split, the order and the initial weights.", ge=0, lt=2**32)

    @model_validator(mode="before")
    @classmethod
    def _identity_needs_no_file(cls, values: Any) -> Any:
        return {"data": ""} | values if isinstance(values, dict) and values.get("identity_name") else values


class TokenOptions(DataOptions):
    """And how they become tokens."""

    objective: Literal["sft", "dpo", "kto"] = option(
        "sft", "Learn from", "sft: answers. dpo: pairs of a better and a worse answer. kto: answers marked good or bad."
    )
    add_tokens: Lines = option([], "New tokens", "Words or marks that each become one token, and are trained.")
    whole_images: bool = option(False, "Whole images", "Don't cut images into tiles. Far faster; small print is lost.")
    plain_template: bool = option(
        False, "Plain template", "Use a User:/Assistant: template in place of the model's own. For base models."
    )
    max_length: int | None = option(
        None, "Length limit", "Longer rows are cut at this many tokens. By default at most 4,096.", ge=2
    )


class PreviewOptions(TokenOptions):
    """Show how data is read, and what a model would learn from it."""

    model: str | None = option(None, "Base model", "Show the rows as this model's template renders them.")
    trust_remote_code: bool = _TRUST


class UserJob(Options):
    """A job that a user can submit."""

    kind: str

    def command(self) -> str:
        """The command line that submits this very spec."""
        return shlex.join(["tuneproof", self.kind, *self.arguments()])


class ModelJob(UserJob):
    """A job that loads a model."""

    devices: str | None = option(
        None, "Device", "cuda:0, mps, cpu, or several such as cuda:0,cuda:1. By default the freest."
    )
    trust_remote_code: bool = _TRUST


class TrainSpec(ModelJob, TokenOptions):
    """Fine-tune a model, then check the result."""

    kind: Literal["train"] = "train"
    model: str = option(..., "Base model", "A hub id, a folder, a model in the workspace, or an adapter to go on from.")
    name: Name = option(..., "Name", "What to call the result.")
    preset: Literal["quick", "standard", "thorough"] = option(
        "standard", "Effort", "Sets the epochs and the rank, unless you set them."
    )
    deploy: bool = option(False, "Then merge and deploy", "Each step starts only if the one before passed its check.")
    epochs: float | None = option(None, "Epochs", "Passes over the data.", gt=0, le=1000)
    max_steps: int | None = option(None, "Steps", "Train for exactly this many steps, whatever the epochs.", ge=1)
    batch_size: int = option(8, "Batch size", "Rows per optimiser step.", ge=1, le=65536)
    gradient_accumulation: int | None = option(
        None, "Accumulation", "Split each batch into this many parts. By default as the memory demands.", ge=1
    )
    pass_tokens: int | None = option(None, "Tokens per pass", "The most that go through the model at once.", ge=2)
    padded_batches: bool = option(False, "Padded batches", "Compute every row in full, not a shared beginning once.")
    learning_rate: float | None = option(None, "Learning rate", "By default from the model's width.", gt=0, le=1)
    schedule: Literal["cosine", "linear", "constant"] = option(
        "cosine", "Schedule", "How the learning rate falls after the warm-up."
    )
    warmup_fraction: float = option(0.05, "Warm-up", "The share of steps in which the rate rises.", ge=0, lt=1)
    weight_decay: float = option(0.0, "Weight decay", "AdamW's pull towards zero.", ge=0, le=1)
    max_grad_norm: float = option(1.0, "Gradient clipping", "The largest gradient norm; 0 turns it off.", ge=0)
    beta: float = option(0.1, "Preference strength", "For DPO and KTO. Higher stays nearer to the start.", gt=0, le=10)
    method: Literal["lora", "dora", "rslora", "full"] = option(
        "lora", "Method", "A LoRA adapter, one of two variants, or full fine-tuning of the language model."
    )
    lora_rank: int | None = option(None, "LoRA rank", "The adapter's capacity.", ge=1, le=1024)
    lora_alpha: float | None = option(None, "LoRA alpha", "The adapter's scale. By default twice the rank.", gt=0)
    lora_dropout: float = option(0.0, "LoRA dropout", "Dropout on the adapter's input.", ge=0, lt=1)
    lora_targets: str | None = option(
        None,
        "LoRA targets",
        "Layer names with commas between, such as q_proj,v_proj or experts. By default all linear layers and experts.",
    )
    precision: Dtype | None = option(None, "Precision", "By default 16 bits on an NVIDIA GPU, float32 elsewhere.")
    quantize: Literal["nf4", "none"] | None = option(
        None, "4-bit loading", "QLoRA. By default only on a GPU that the model would not fit otherwise."
    )
    processes: int | None = option(None, "Processes", "On each machine. By default one for each device.", ge=1, le=64)
    sharding: Literal["none", "fsdp", "layers"] | None = option(
        None, "Sharding", "fsdp splits each layer; layers gives each card some. By default only if memory demands it."
    )
    nodes: int = option(1, "Machines", "Each runs the same command, with its own rank.", ge=1, le=256)
    node_rank: int = option(0, "This machine's rank", "From 0. The result is saved on rank 0.", ge=0, le=255)
    rendezvous: Address | None = option(None, "Rendezvous", "host:port of rank 0, as every machine reaches it.")
    activation_checkpointing: Literal["on", "off"] | None = option(
        None, "Activation checkpointing", "Less memory, slower steps. By default only if memory demands it."
    )
    eval_steps: int | None = option(None, "Evaluate every", "Steps between held-out losses.", ge=1)
    save_steps: int | None = option(None, "Save every", "Steps between checkpoints to resume from.", ge=1)
    keep_checkpoints: int = option(2, "Checkpoints kept", "The latest ones. Each can be merged or chatted with.", ge=2)
    keep_best: bool = option(False, "Keep the best", "End with the checkpoint that has the lowest held-out loss.")
    patience: int | None = option(
        None, "Stop early", "After this many evaluations without a lower held-out loss. It keeps the best.", ge=1
    )
    sweep: Lines = option([], "Sweep", "Such as learning_rate=1e-4,3e-4 or lora_rank=8,32. One run for each mix.")
    report_to: Literal["none", "tensorboard", "wandb"] = option(
        "none", "Also report to", "TensorBoard's files go into the job's folder. Weights & Biases uses its own login."
    )

    def node_commands(self) -> list[str]:
        """What to run on each machine, by rank."""
        return [self.changed(node_rank=rank).command() for rank in range(self.nodes)] if self.nodes > 1 else []


class MergeSpec(ModelJob):
    """Merge an adapter into its base, then check the result."""

    positional = "adapter"
    kind: Literal["merge"] = "merge"
    adapter: str = option(..., "Adapter", "A training result, or any PEFT folder.")
    name: Name = option(..., "Name", "What to call the result.")
    base: str | None = option(None, "Base model", "By default the one that the adapter was trained on.")
    dtype: Dtype | None = option(None, "Precision", "By default the base's, or a finer one if that would lose tuning.")
    original_weights: bool = option(
        False, "Into the original weights", "For QLoRA: not the 4-bit weights that it was trained against."
    )
    weight: float = option(1.0, "Weight", "The adapter's strength.", ge=-10, le=10)
    combine: Lines = option([], "More adapters", "Others on the same base to add, each as ADAPTER or ADAPTER#0.5.")

    @property
    def parts(self) -> list[tuple[str, float]]:
        """Each adapter, with its weight."""
        found = (re.fullmatch(r"(.*?)(?:\s*#\s*(-?\d{1,2}(?:\.\d*)?|-?\.\d+))?", each, re.S) for each in self.combine)
        return [(self.adapter, self.weight), *((each[1], float(each[2] or 1)) for each in found if each)]

    @property
    def combines(self) -> bool:
        return self.parts != [(self.adapter, 1)]


class DeploySpec(ModelJob):
    """Serve a model or an adapter behind an OpenAI-compatible URL, once it has passed its check."""

    positional = "model"
    kind: Literal["deploy"] = "deploy"
    model: str = option(..., "Model", "A merged model, an adapter, a folder or a hub id.")
    name: Name | None = option(None, "API name", "The name that clients ask for. By default the model's.")
    engine: EngineName | None = option(
        None, "Engine", "By default vLLM on an NVIDIA GPU, llama.cpp for GGUF, and else the built-in one."
    )
    adapters: Lines = option([], "More adapters", "Other adapters on the same base. Each answers to its own name.")
    max_length: int | None = option(None, "Context", "The most tokens in a request. By default what fits.", ge=16)
    max_requests: int | None = option(
        None, "Requests at once", "Any more get a 429. By default 64, and 512 on vLLM.", ge=1
    )
    image_hosts: Lines = option(
        [], "Image hosts", "Hosts whose image URLs are fetched. By default only data URLs work."
    )
    engine_flags: str | None = option(None, "Engine flags", "More flags for vLLM or llama-server. They win over ours.")
    port: int | None = option(None, "Port", "The gateway's port. By default the one used last.", ge=1, le=65535)
    force: bool = option(False, "Serve even if the check fails", "The failed verdict stays on show.")


class ExportSpec(ModelJob):
    """Convert a model for another runtime, then check the result in that runtime."""

    positional = "model"
    kind: Literal["export"] = "export"
    model: str = option(..., "Model", "A merged model, an adapter, a folder or a hub id.")
    format: Literal["gguf", "onnx", "fp8", "int4"] = option(
        ..., "Format", "gguf is for llama.cpp and Ollama, onnx for ONNX Runtime, and fp8 and int4 for vLLM."
    )
    name: Name = option(..., "Name", "What to call the result.")
    quant: Quant | None = option(
        None, "GGUF quantisation", "By default q8_0. With all, each of the three is made, to compare."
    )
    data: str | None = option(None, "Calibration data", "For fp8 and int4. By default the rows it was trained on.")


class VerifySpec(ModelJob):
    """Check a model folder, or an OpenAI-compatible URL, against the adapter that it should match."""

    positional = "target"
    kind: Literal["verify"] = "verify"
    target: str = option(..., "Model or URL", "A model in the workspace, a folder, or a URL that ends in /v1.")
    adapter: str | None = option(None, "Adapter", "The adapter that it should match, if it carries no reference.")
    base: str | None = option(None, "Base model", "By default the one that the adapter was trained on.")
    data: str | None = option(None, "Data", "Questions to compare on, if the adapter carries no reference.")
    served_name: str | None = option(None, "API name", "The model to ask a URL for. By default its first.")

    @property
    def is_url(self) -> bool:
        return is_url(self.target)


class EvalSpec(ModelJob):
    """Score a model's answers beside its base's, on a file or on its run's held-out rows."""

    positional = "model"
    kind: Literal["eval"] = "eval"
    model: str = option(..., "Model", "A model, an adapter, a deployment, or a URL that ends in /v1.")
    data: str | None = option(None, "Data", "Questions with their answers. By default its run's held-out rows.")
    base: str | None = option(None, "Compare with", "By default the model that it was trained from.")
    metric: Metric | None = option(None, "Main score", "By default the one that suits the answers.")
    max_tokens: int | None = option(None, "Longest reply", "By default from each expected answer.", ge=1)
    judge_url: Url | None = option(None, "Judge's URL", "An OpenAI-compatible API. It is sent the rows and replies.")
    judge_model: str | None = option(None, "Judge's model", "By default the URL's first.")
    served_name: str | None = option(None, "API name", "The model to ask a URL for. By default its first.")
    limit: int | None = option(None, "Rows", "Ask only this many, from the start.", ge=1)
    prompt_column: str | None = option(None, "Question column", "Needed only when the columns are ambiguous.")
    answer_column: str | None = option(None, "Answer column", "Needed only when the columns are ambiguous.")
    data_part: str | None = option(None, "Part", "The sheet, file or entry, if there are several.")
    skip_bad_rows: bool = option(False, "Skip bad rows", "Go on even if more than a fifth of the rows are unusable.")
    system: str | None = option(None, "System prompt", "By default the one that it was trained with.")

    def reading(self) -> DataOptions:
        return DataOptions.model_validate(
            self.model_dump(include={*DataOptions.model_fields}) | {"data": self.data or ""}
        )


class ChatSpec(ModelJob):
    """Load a model for chatting. It gives way to queued work."""

    positional = "model"
    kind: Literal["chat"] = "chat"
    model: str = option(..., "Model", "A deployment, a merged model, an adapter, a folder or a hub id.")


class PublishSpec(UserJob):
    """Upload a result to the Hugging Face Hub, with a model card of its recipe, scores and verdict."""

    positional = "model"
    kind: Literal["publish"] = "publish"
    model: str = option(..., "Model", "An adapter, a merged model or an export.")
    repo: str = option(..., "Repository", "owner/name on the hub.")
    public: bool = option(False, "Public", "By default only you can see it.")
    with_reference: bool = option(
        False, "With the reference", "Lets others check it. The reference and the system prompt quote your data."
    )


class HubOptions(Options):
    source: Literal["huggingface", "modelscope", "offline"] = option(
        "huggingface", "Download models from", "Offline uses only what is on this machine."
    )
    mirror: Url | None = option(None, "Mirror", "The address of a Hugging Face mirror. It is sent your token too.")


class CorrectionOptions(Options):
    dataset: Name = option(..., "Dataset", "The file that corrected replies are added to.")


class KeyOptions(Options):
    positional = "name"
    name: Name = option(..., "Key name", "What to call the key.")


class GatewaySpec(Options):
    """The port in front of all deployments."""

    kind: Literal["gateway"] = "gateway"
    port: int


Spec = Annotated[
    TrainSpec | MergeSpec | DeploySpec | ExportSpec | VerifySpec | EvalSpec | ChatSpec | PublishSpec | GatewaySpec,
    Field(discriminator="kind"),
]
SPEC: TypeAdapter[Spec] = TypeAdapter(Spec)
