"""A result to take away: its files, with a launch command and a compose file that serve it without Tuneproof."""

import io
import shlex
import shutil
import zipfile
from collections.abc import Iterator
from pathlib import Path

import yaml

from webui.core.fields import as_name
from webui.core.i18n import Words
from webui.core.problems import error
from webui.core.workspace import Workspace
from webui.models.folder import CARD, REFERENCE, read_card
from webui.models.locate import Source, find, local_folder, settled
from webui.serve.engine import Container, Engine
from webui.serve.launch import Launch
from webui.serve.registry import engines

_PORT = 8000

Contents = dict[str, Path | str]  # a file to copy, or its text


def _engine_for(source: Source) -> Engine | None:
    """Returns the engine that serves this model without Tuneproof, if there is one."""
    for engine in engines().values():
        if engine.container and source.format in engine.formats:
            can_serve = not source.quantize and engine.adapter_obstacle(source) is None
            return engine if can_serve else None
    return None


def _command(engine: Engine, launch: Launch, root: str, host: str) -> list[str]:
    """Returns the engine's command, for the copies of the model's files in `root`."""
    source = launch.source
    moved = {str(source.folder): f"{root}model"}
    if source.adapter and not source.revision:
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
    engine = _engine_for(source)
    kind = source.format if engine or source.format == "onnx" else "unservable"
    if engine and engine.container:
        launch = Launch(source=source, name=name, engine=engine.name)
        script = shlex.join(_command(engine, launch, "", "127.0.0.1"))
        found["serve.sh"] = f'#!/bin/sh\ncd "$(dirname "$0")" || exit\nVLLM_NO_USAGE_STATS=1 exec {script} "$@"\n'
        folders = sorted({each.partition("/")[0] for each in found if "/" in each})
        found["compose.yaml"] = _compose(engine.container, _command(engine, launch, "/", "0.0.0.0"), folders)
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
