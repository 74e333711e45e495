"""vLLM's command line, from the model and the hardware. Pure decisions, to be tested on described cards."""

import json
import re

from webui.core.workspace import read_json
from webui.models.folder import ADAPTER_CONFIG
from webui.serve.engines.vllm import hardware
from webui.serve.engines.vllm.obstacles import LORA_RANKS
from webui.serve.engines.vllm.parsers import parser_flags
from webui.serve.launch import Flags, Launch, with_flags
from webui.system.devices import Device

_PEFT_DEFAULT_RANK = 8
_MAX_ADAPTERS_IN_BATCH = 8
# vLLM would take these from generation_config.json, the first as a cap on every request. Other engines don't.
_IGNORED_GENERATION_SETTINGS = {"max_new_tokens": None, "presence_penalty": None, "frequency_penalty": None}
_MULTI_NODE_WORD = re.compile(r"--nnodes|-n\b|--data[-_]parallel[-_]address|.*\bray$")


def arguments(launch: Launch, cards: list[Device], reserved_bytes: int | None, leading_flags: Flags) -> list[str]:
    """Returns the words after `vllm`. `leading_flags` say where it listens."""
    flags = leading_flags | _model_flags(launch, cards)
    flags |= _adapter_flags(launch)
    flags |= parser_flags(launch)
    if launch.source.trust_remote_code:
        flags["--trust-remote-code"] = []
    flags |= hardware.parallel_flags(launch, len(cards))
    if cards:
        flags |= hardware.memory_flags(cards, reserved_bytes)
        flags["--max-num-seqs"] = [str(hardware.max_sequences(launch, cards, reserved_bytes))]
    else:
        flags["--enforce-eager"] = []  # on a CPU, compiling takes minutes and gains little
    return ["serve", str(launch.source.weights), *with_flags(flags, launch.flags)]


def _model_flags(launch: Launch, cards: list[Device]) -> Flags:
    source = launch.source
    settings = launch.settings
    # A base that is not itself deployed needs a name that no request can have.
    base_name = f"base:{launch.name}" if source.adapter else launch.name
    flags = {
        "--served-model-name": [base_name],
        "--dtype": [hardware.precision(launch, cards)],
        "--max-model-len": [str(launch.context or "auto")],
        "--override-generation-config": [json.dumps(launch.sampling | _IGNORED_GENERATION_SETTINGS)],
        # The built-in engine's library, so that both take the same schemas.
        "--structured-outputs-config": [json.dumps({"backend": "guidance", "disable_any_whitespace": True})],
        "--tokenizer-mode": ["hf"],  # for Mistral it would take another tokenizer, and not the template of training
    }
    if settings.tokenizer != source.weights:
        flags["--tokenizer"] = [str(settings.tokenizer)]
    if settings.generation_config.parent != source.weights:  # it has the stop tokens that training added
        flags["--generation-config"] = [str(settings.generation_config.parent)]
    return flags


def _adapter_flags(launch: Launch) -> Flags:
    folders = {name: source.adapter for name, source in launch.served.items() if source.adapter}
    if not folders:
        return {}
    highest_rank = max(read_json(folder / ADAPTER_CONFIG).get("r", _PEFT_DEFAULT_RANK) for folder in folders.values())
    kernel_rank = next(rank for rank in LORA_RANKS if rank >= highest_rank)
    return {
        "--enable-lora": [],
        "--lora-modules": [json.dumps({"name": name, "path": str(folder)}) for name, folder in folders.items()],
        "--max-lora-rank": [str(kernel_rank)],
        "--max-loras": [str(min(len(folders), _MAX_ADAPTERS_IN_BATCH))],
        "--max-cpu-loras": [str(len(folders))],
    }


def environment(launch: Launch) -> dict[str, str]:
    variables = {"VLLM_NO_USAGE_STATS": "1", "DO_NOT_TRACK": "1", "HF_HUB_OFFLINE": "1"}
    # Or a strict tool, or parallel_tool_calls=false, becomes a grammar that its llguidance backend fails on.
    variables["VLLM_ENFORCE_STRICT_TOOL_CALLING"] = "0"
    spans_machines = any(_MULTI_NODE_WORD.match(word) for word in launch.flags)
    if not spans_machines:  # its workers then talk on loopback only
        variables["VLLM_HOST_IP"] = "127.0.0.1"
        variables["GLOO_SOCKET_IFNAME"] = "lo"
    return variables
