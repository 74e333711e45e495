"""A result to take away: its files, with a launch command and a compose file that serve it without Tuneproof."""

import io
import shlex
import shutil
import zipfile
from collections.abc import Iterator
from pathlib import Path

import yaml

from webui.devices import Device
from webui.fields import as_name
from webui.i18n import Words
from webui.models.folder import CARD, read_card
from webui.models.locate import Source, find, local_folder, settled
from webui.problems import error
from webui.serve.external import llama_cpp, vllm_flags
from webui.serve.launch import Launch
from webui.verify.reference import REFERENCE
from webui.workspace import Workspace

_IMAGES = {"vllm": "vllm/vllm-openai:v0.35.0", "llama-server": "ghcr.io/ggml-org/llama.cpp:server"}
_PORT = "8000"
_ANY_CARD = Device("cuda:0", "", 0)  # its size is unknown, so vLLM keeps its own share

Contents = dict[str, Path | str]  # a file to copy, or its text


def _command(source: Source, name: str, folder: str, host: str) -> list[str]:
    """With the model's files in `folder`, and an adapter's base by its hub id."""
    launch, listen = Launch(source=source, name=name), {"--host": [host], "--port": [_PORT]}
    if source.gguf:
        words = ["llama-server", *llama_cpp.arguments(launch, listen)]
    else:
        pinned = {"--revision": [source.revision]} if source.adapter and source.revision else {}
        words = ["vllm", *vllm_flags.arguments(launch, [_ANY_CARD], None, listen | pinned)]
        words[2] = (source.base if source.revision else folder.replace("model", "base")) if source.adapter else words[2]
    if source.adapter:
        words[words.index("--lora-modules") + 1] = f"{name}={folder}"
    return [
        folder + word.removeprefix(str(source.folder)) if word.startswith(str(source.folder)) else word
        for word in words
    ]


def _compose(words: list[str], folders: list[str]) -> str:
    service: dict[str, object] = {
        "image": _IMAGES[words[0]],
        "command": words[2 if words[0] == "vllm" else 1 :],  # the images begin with `vllm serve` and `llama-server`
        "ports": [f"127.0.0.1:{_PORT}:{_PORT}"],
        "volumes": [f"./{each}:/{each}:ro" for each in folders],
        "restart": "unless-stopped",
    }
    if words[0] == "vllm":
        card = {"driver": "nvidia", "count": 1, "capabilities": ["gpu"]}
        service |= {"ipc": "host", "environment": ["VLLM_NO_USAGE_STATS=1"]}
        service["deploy"] = {"resources": {"reservations": {"devices": [card]}}}
    return yaml.safe_dump({"services": {"model": service}}, sort_keys=False, allow_unicode=True)


def _files(folder: Path, under: str) -> Contents:
    """The reference quotes the user's data, and the card names this machine's folders, so both stay."""
    wanted = (each for each in sorted(folder.iterdir()) if each.is_file() and each.name not in (REFERENCE, CARD))
    return {f"{under}/{each.name}": each for each in wanted}


def contents(model: str, workspace: Workspace, words: Words) -> Contents:
    if local_folder(model := settled(model, workspace), workspace) is None:
        raise error("model_unavailable.nowhere", model=model)
    source = find(model, workspace, trust_remote_code=False)
    name = as_name(Path(model).name)
    found: Contents = (
        {f"model/{source.gguf.name}": source.gguf}
        if model.lower().endswith(".gguf") and source.gguf
        else _files(source.folder, "model")
    )
    if source.adapter and not source.revision:
        found |= _files(source.weights, "base")
    kind = "unservable" if vllm_flags.adapter_obstacle(source) or source.quantize else source.format
    if kind in ("gguf", "safetensors"):
        script = shlex.join(_command(source, name, "model", "127.0.0.1"))
        found["serve.sh"] = f'#!/bin/sh\ncd "$(dirname "$0")" || exit\nVLLM_NO_USAGE_STATS=1 exec {script} "$@"\n'
        folders = sorted({each.partition("/")[0] for each in found if "/" in each})
        found["compose.yaml"] = _compose(_command(source, name, "/model", "0.0.0.0"), folders)
    system = read_card(source.folder).system
    notes = [words(f"ui.pack.{kind}", name=name, port=_PORT), *([words("ui.pack.system"), system] if system else [])]
    return found | {"README.txt": "\n\n".join(notes) + "\n"}


def write_folder(found: Contents, folder: Path) -> None:
    try:
        folder.mkdir(parents=True)
    except OSError as cause:
        raise error("no_report.unwritable", path=folder, cause=cause.strerror) from cause
    try:
        for name, content in found.items():
            (folder / name).parent.mkdir(exist_ok=True)
            if isinstance(content, Path):
                shutil.copyfile(content, folder / name)
            else:
                (folder / name).write_text(content, "utf-8")
                (folder / name).chmod(0o755 if name.endswith(".sh") else 0o644)
    except OSError as cause:
        shutil.rmtree(folder, ignore_errors=True)
        raise error("no_report.unwritable", path=folder, cause=cause.strerror) from cause


class _Pipe(io.RawIOBase):
    def __init__(self) -> None:
        self.pending: list[bytes] = []

    def write(self, data: bytes) -> int:  # type: ignore[override]
        self.pending.append(bytes(data))
        return len(data)

    def drain(self) -> bytes:
        pending, self.pending = self.pending, []
        return b"".join(pending)


def as_zip(found: Contents, top: str) -> Iterator[bytes]:
    """Made as it is sent, and not compressed: weights hardly pack."""
    with zipfile.ZipFile(pipe := _Pipe(), "w") as archive:
        for name, content in found.items():
            member = zipfile.ZipInfo(f"{top}/{name}")
            member.external_attr = (0o100755 if name.endswith(".sh") else 0o100644) << 16
            with (
                content.open("rb") if isinstance(content, Path) else io.BytesIO(content.encode()) as source,
                archive.open(member, "w", force_zip64=True) as target,
            ):
                while block := source.read(2**22):
                    target.write(block)
                    yield pipe.drain()
    yield pipe.drain()
