"""A result to take away: its files, with a launch command and a compose file that serve it without Tuneproof."""

import io
import json
import shlex
import shutil
import stat
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import IO

import yaml

from webui.core.fields import as_name
from webui.core.i18n import Translator
from webui.core.problems import error
from webui.core.workspace import Workspace, read_json
from webui.models.folder import ADAPTER_CONFIG, CARD, REFERENCE, read_card
from webui.models.locate import Source, canonical_name, find, local_folder
from webui.models.precision import quantization
from webui.models.prompting.system_prompt import stored_template, system_in, system_of, template_files
from webui.models.provenance.identity import weights_identity
from webui.models.provenance.origins import PACKED_BASE
from webui.serve.engine import Container, Engine
from webui.serve.launch import Launch
from webui.serve.registry import default_engine, engines
from webui.system.devices import driver_version

_PORT = 8000
_BLOCK_BYTES = 2**22
_MERGED = "merged"
# `transformers serve` takes no adapter. A merge in 16 bits could round a weak one away.
_MERGE_SCRIPT = f"""\
import os
import shutil

from peft import AutoPeftModelForCausalLM

model = AutoPeftModelForCausalLM.from_pretrained("model", dtype="float32").merge_and_unload()
model.save_pretrained("merging")
shutil.copytree("model", "merging", ignore=shutil.ignore_patterns("adapter_*", "config.json"), dirs_exist_ok=True)
os.rename("merging", "{_MERGED}")
"""

Contents = dict[str, Path | str]  # by path in the pack: a file to copy, or its text


def _engine_for(source: Source) -> Engine | None:
    """Returns the engine that serves this model without Tuneproof, if there is one."""
    is_plain = source.format == "safetensors" and not (source.quantize or quantization(source.weights))
    if is_plain and not driver_version():  # no NVIDIA GPU
        return default_engine(source)
    for engine in engines().values():
        if engine.container and source.format in engine.formats:
            can_serve = not source.quantize and engine.adapter_obstacle(source) is None
            return engine if can_serve else None
    return None


def _has_local_base(source: Source) -> bool:
    """Returns whether this is an adapter whose base can't be fetched from the hub, and so is packed with it."""
    return bool(source.adapter) and not source.revision


def _command(engine: Engine, launch: Launch, root: str, host: str) -> list[str]:
    """Returns the engine's command, for the copies of the model's files in `root`."""
    source = launch.source
    moved = {str(source.folder): f"{root}model"}
    if _has_local_base(source):
        moved[str(source.weights)] = f"{root}base"

    def with_moved_folder(word: str) -> str:
        name_prefix = f"{launch.name}=" if word.startswith(f"{launch.name}=") else ""
        path = word.removeprefix(name_prefix)
        for old, new in moved.items():
            if path == old or path.startswith(f"{old}/"):
                return name_prefix + new + path.removeprefix(old)
        return word

    return [with_moved_folder(word) for word in engine.public_command(launch, host, _PORT)]


def _compose(container: Container, command: list[str], folders: list[str]) -> str:
    service = {
        "image": container.image,
        "command": command[container.entrypoint_words :],
        "ports": [f"127.0.0.1:{_PORT}:{_PORT}"],
        "volumes": [f"./{folder}:/{folder}:ro" for folder in folders],
        "restart": "unless-stopped",
        **container.compose_settings,
    }
    return yaml.safe_dump({"services": {"model": service}}, sort_keys=False, allow_unicode=True)


def _files_in(folder: Path, under: str) -> Contents:
    """Returns all but the reference, which quotes the user's data. The card loses its local names."""
    files: Contents = {}
    for file in sorted(folder.iterdir()):
        if file.is_file() and file.name != REFERENCE:
            files[f"{under}/{file.name}"] = file
    if (folder / CARD).exists():
        files[f"{under}/{CARD}"] = read_card(folder).for_elsewhere().model_dump_json(indent=2)
    return files


def _pointing_to_packed_base(source: Source) -> Contents:
    """Returns the two files in which an adapter names its base, changed to name the copy beside it."""
    card = read_card(source.folder).for_elsewhere()
    card.base = PACKED_BASE
    card.parent_weights = {PACKED_BASE: weights_identity(source.weights)}
    config = read_json(source.folder / ADAPTER_CONFIG) | {"base_model_name_or_path": PACKED_BASE}
    return {f"model/{CARD}": card.model_dump_json(indent=2), f"model/{ADAPTER_CONFIG}": json.dumps(config, indent=2)}


def _model_files(model: str, source: Source) -> Contents:
    if model.lower().endswith(".gguf") and source.gguf:
        return {f"model/{source.gguf.name}": source.gguf}
    files = _files_in(source.folder, "model")
    files |= {f"model/{name}": text for name, text in template_files(source.folder, system_of(source)).items()}
    if _has_local_base(source):
        files |= _files_in(source.weights, "base") | _pointing_to_packed_base(source)
    return files


def _launch_script(command: list[str], merges_first: bool) -> str:
    merging = f"[ -d {_MERGED} ] || python3 merge.py || exit\n" if merges_first else ""
    return f'#!/bin/sh\ncd "$(dirname "$0")" || exit\n{merging}VLLM_NO_USAGE_STATS=1 exec {shlex.join(command)} "$@"\n'


def _readme(source: Source, name: str, engine: Engine | None, words: Translator) -> str:
    if engine and engine.container:
        topic = source.format
    elif engine:
        topic = "transformers_adapter" if source.adapter else "transformers"
    else:
        topic = "onnx" if source.format == "onnx" else "unservable"  # an ONNX export brings its own script
    paragraphs = [words(f"ui.pack.{topic}", name=name, port=_PORT)]
    system = system_of(source)
    if system and source.gguf and not system_in(stored_template(source)):
        paragraphs += [words("ui.pack.system"), system]
    return "\n\n".join(paragraphs) + "\n"


def contents(model: str, workspace: Workspace, words: Translator) -> Contents:
    """Returns all that goes into the pack of a model on this machine."""
    model = canonical_name(model, workspace)
    if local_folder(model, workspace) is None:
        raise error("model_unavailable.nowhere", model=model)
    source = find(model, workspace, trust_remote_code=False)
    name = as_name(Path(model).name)
    files = _model_files(model, source)
    engine = _engine_for(source)
    if engine:
        launch = Launch(source=source, name=name, engine=engine.name)
        if engine.container:
            folders = sorted({path.partition("/")[0] for path in files})
            in_container = _command(engine, launch, root="/", host="0.0.0.0")
            files["compose.yaml"] = _compose(engine.container, in_container, folders)
        command = _command(engine, launch, root="", host="127.0.0.1")
        merges_first = bool(source.adapter) and not engine.container
        if merges_first:
            files["merge.py"] = _MERGE_SCRIPT
            command = [_MERGED if word == "model" else word for word in command]
        files["serve.sh"] = _launch_script(command, merges_first)
    files["README.txt"] = _readme(source, name, engine, words)
    return files


def _permissions(name: str) -> int:
    return 0o755 if name.endswith(".sh") else 0o644


def write_folder(files: Contents, folder: Path) -> None:
    """Writes a pack to a new folder, or leaves nothing behind."""
    try:
        folder.mkdir(parents=True)
    except OSError as cause:
        raise error("no_report.unwritable", path=folder, cause=cause.strerror) from cause
    try:
        for name, content in files.items():
            path = folder / name
            path.parent.mkdir(exist_ok=True)
            if isinstance(content, Path):
                shutil.copyfile(content, path)
            else:
                path.write_text(content, "utf-8")
                path.chmod(_permissions(name))
    except OSError as cause:
        shutil.rmtree(folder, ignore_errors=True)
        raise error("no_report.unwritable", path=folder, cause=cause.strerror) from cause


class _Pipe(io.RawIOBase):
    """A file that holds what is written to it until it is drained."""

    def __init__(self) -> None:
        self._pending: list[bytes] = []

    def write(self, data: bytes) -> int:  # type: ignore[override]
        self._pending.append(bytes(data))
        return len(data)

    def drain(self) -> bytes:
        written = b"".join(self._pending)
        self._pending.clear()
        return written


def _open(content: Path | str) -> IO[bytes]:
    return content.open("rb") if isinstance(content, Path) else io.BytesIO(content.encode())


def as_zip(files: Contents, top: str) -> Iterator[bytes]:
    """Yields a zip of the pack, in the folder `top`, as it is made. It is not compressed: weights hardly shrink."""
    pipe = _Pipe()
    with zipfile.ZipFile(pipe, "w") as archive:
        for name, content in files.items():
            member = zipfile.ZipInfo(f"{top}/{name}")
            member.external_attr = (stat.S_IFREG | _permissions(name)) << 16  # the Unix mode is the upper 16 bits
            with _open(content) as source, archive.open(member, "w", force_zip64=True) as target:
                while block := source.read(_BLOCK_BYTES):
                    target.write(block)
                    yield pipe.drain()
    yield pipe.drain()
