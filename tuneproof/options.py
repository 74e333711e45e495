"""The keyword arguments of each function. `python docs/options.py` writes this file from the specs."""

from collections.abc import Sequence
from typing import Literal, TypedDict

from tuneproof._inputs import Data, Model


class Train(TypedDict, total=False):
    prompt_column: str | None
    answer_column: str | None
    header: Literal["yes", "no"] | None
    prompt_template: str | None
    answer_fields: Sequence[str]
    system_column: str | None
    context_column: str | None
    choices_column: str | None
    reasoning_column: str | None
    history_column: str | None
    tools_column: str | None
    images_column: str | None
    rejected_column: str | None
    rating_column: str | None
    first_choice: Literal["0", "1"] | None
    data_part: str | None
    skip_bad_rows: bool
    raw_text: bool
    encoding: str | None
    data_rows: str | None
    mix: Sequence[Data]
    identity_name: str | None
    identity_author: str | None
    identity_name_zh: str | None
    identity_author_zh: str | None
    identity_rows: int | None
    system: str | None
    eval_fraction: float
    eval_data: Data | None
    seed: int
    add_tokens: Sequence[str]
    whole_images: bool
    plain_template: bool
    max_length: int | None
    objective: Literal["sft", "dpo", "kto", "distill", "grpo"]
    devices: str | None
    trust_remote_code: bool
    preset: Literal["quick", "standard", "thorough", "timed"]
    time_budget: float | None
    deploy: bool
    teacher: Model | None
    reward: Sequence[str]
    group_size: int
    max_reply_tokens: int
    reward_timeout: float
    judge_url: str | None
    judge_model: str | None
    replay: float | None
    score: Literal["exact_match", "final_number", "json_fields", "math", "valid_json", "tool_calls", "rouge_l", "chrf", "none"] | None
    epochs: float | None
    max_steps: int | None
    batch_size: int
    gradient_accumulation: int | None
    pass_tokens: int | None
    padded_batches: bool
    learning_rate: float | None
    learning_rate_factor: float
    schedule: Literal["cosine", "linear", "constant"]
    warmup_fraction: float
    weight_decay: float
    max_grad_norm: float
    beta: float
    method: Literal["lora", "dora", "rslora", "full"]
    lora_rank: int | None
    lora_alpha: float | None
    lora_dropout: float
    lora_targets: str | None
    precision: Literal["float32", "bfloat16", "float16"] | None
    quantize: Literal["nf4", "none"] | None
    processes: int | None
    sharding: Literal["none", "fsdp", "layers"] | None
    nodes: int
    node_rank: int
    rendezvous: str | None
    slurm_partition: str | None
    slurm_gpus: int
    slurm_time: str | None
    slurm_flags: str | None
    activation_checkpointing: Literal["on", "partial", "off"] | None
    eval_steps: int | None
    save_steps: int | None
    keep_checkpoints: int
    keep_best: bool
    patience: int | None
    sweep: Sequence[str]
    report_to: Literal["none", "tensorboard", "wandb"]


class Generate(TypedDict, total=False):
    prompt_column: str | None
    answer_column: str | None
    header: Literal["yes", "no"] | None
    prompt_template: str | None
    answer_fields: Sequence[str]
    system_column: str | None
    context_column: str | None
    choices_column: str | None
    reasoning_column: str | None
    history_column: str | None
    tools_column: str | None
    images_column: str | None
    rejected_column: str | None
    rating_column: str | None
    first_choice: Literal["0", "1"] | None
    data_part: str | None
    skip_bad_rows: bool
    devices: str | None
    trust_remote_code: bool
    task: Literal["label", "answer", "questions"] | None
    labels: str | None
    instruction: str | None
    json_schema: str | None
    rows: int | None
    served_name: str | None
    max_tokens: int
    concurrency: int | None
    encoding: str | None


class Merge(TypedDict, total=False):
    devices: str | None
    trust_remote_code: bool
    base: Model | None
    dtype: Literal["float32", "bfloat16", "float16"] | None
    original_weights: bool
    weight: float
    combine: Sequence[Model]
    read_pickle: bool


class Export(TypedDict, total=False):
    devices: str | None
    trust_remote_code: bool
    quant: Literal["f16", "q8_0", "q4_k_m", "smallest", "all"] | None
    data: Data | None
    install: bool


class Deploy(TypedDict, total=False):
    devices: str | None
    trust_remote_code: bool
    name: str | None
    engine: Literal["builtin", "vllm", "llama.cpp"] | None
    target_accuracy: float | None
    gate: Data | None
    gate_score: Literal["exact_match", "final_number", "json_fields", "math", "valid_json", "tool_calls", "rouge_l", "chrf"] | None
    log_requests: bool
    stop_logging: bool
    adapters: Sequence[Model]
    max_length: int | None
    max_requests: int | None
    image_hosts: Sequence[str]
    engine_flags: str | None
    port: int | None
    thorough: bool
    force: bool


class Verify(TypedDict, total=False):
    devices: str | None
    trust_remote_code: bool
    adapter: Model | None
    base: Model | None
    data: Data | None
    served_name: str | None
    thorough: bool


class Eval(TypedDict, total=False):
    prompt_column: str | None
    answer_column: str | None
    header: Literal["yes", "no"] | None
    prompt_template: str | None
    answer_fields: Sequence[str]
    system_column: str | None
    context_column: str | None
    choices_column: str | None
    reasoning_column: str | None
    history_column: str | None
    tools_column: str | None
    images_column: str | None
    rejected_column: str | None
    rating_column: str | None
    first_choice: Literal["0", "1"] | None
    data_part: str | None
    skip_bad_rows: bool
    devices: str | None
    trust_remote_code: bool
    data: Data | None
    base: Model | None
    teacher: Model | None
    metric: Literal["exact_match", "final_number", "json_fields", "math", "valid_json", "tool_calls", "rouge_l", "chrf", "judge"] | None
    max_tokens: int | None
    judge_url: str | None
    judge_model: str | None
    served_name: str | None
    limit: int | None
    system: str | None
    tasks: str | None
    task_folder: str | None


class Predict(TypedDict, total=False):
    prompt_column: str | None
    header: Literal["yes", "no"] | None
    prompt_template: str | None
    system_column: str | None
    context_column: str | None
    choices_column: str | None
    history_column: str | None
    tools_column: str | None
    images_column: str | None
    devices: str | None
    trust_remote_code: bool
    output: Data | None
    format: Literal["csv", "xlsx", "jsonl", "parquet"] | None
    target_accuracy: float | None
    data_part: str | None
    encoding: str | None
    max_tokens: int
    language: Literal["en", "zh"] | None


class Update(TypedDict, total=False):
    prompt_column: str | None
    answer_column: str | None
    header: Literal["yes", "no"] | None
    prompt_template: str | None
    answer_fields: Sequence[str]
    system_column: str | None
    context_column: str | None
    choices_column: str | None
    reasoning_column: str | None
    history_column: str | None
    tools_column: str | None
    images_column: str | None
    rejected_column: str | None
    rating_column: str | None
    first_choice: Literal["0", "1"] | None
    data_part: str | None
    skip_bad_rows: bool
    encoding: str | None


class Publish(TypedDict, total=False):
    public: bool
    system_prompt: Literal["include", "omit"] | None
    with_reference: bool
    replace: bool
