"""The folder of models, datasets and jobs. `docs/workspace.md` describes its format."""

import hashlib
import json
import os
import shutil
import tempfile
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path
from typing import Any

from webui.core.problems import error

FORMAT = 1


def flush(folder: Path) -> None:
    """Its files, to the disk. Or after a power cut, a rename may have lasted where their content has not."""
    for path in filter(Path.is_file, folder.rglob("*")):
        with suppress(FileNotFoundError), path.open("rb") as file:  # another rank's temporary file
            os.fsync(file.fileno())


def write_text(path: Path, text: str, mode: int | None = None, lasting: bool = True) -> None:
    """Replace a file in one step, so that no reader and no crash sees half of it. If `lasting`, no power cut either."""
    with tempfile.TemporaryDirectory(dir=path.parent, prefix=".writing-") as folder:
        draft = Path(folder) / path.name
        draft.write_text(text, "utf-8")
        if mode:
            draft.chmod(mode)
        if lasting:
            flush(draft.parent)
        draft.replace(path)


def write_json(path: Path, value: Any) -> None:
    write_text(path, json.dumps(value, indent=2, ensure_ascii=False) + "\n")


def read_json(path: Path) -> dict[str, Any]:
    """A file's JSON object, or an empty one if there is no such file."""
    try:
        value = json.loads(path.read_text("utf-8-sig"))
    except (FileNotFoundError, NotADirectoryError):
        return {}
    except ValueError as cause:
        raise error("damaged_file.json", path=path, cause=cause) from cause
    if not isinstance(value, dict):
        raise error("damaged_file.json", path=path, cause=type(value).__name__)
    return value


class Workspace:
    def __init__(self, root: Path | None = None) -> None:
        self.root = (root or Path(os.environ.get("TUNEPROOF_HOME") or "~/.tuneproof")).expanduser().resolve()
        self.models = self.root / "models"
        self.datasets = self.root / "datasets"
        self.jobs = self.root / "jobs"
        self.routes = self.root / "routes"
        self._settings = self.root / "workspace.json"
        found = self.setting("format")
        if found is not None and found > FORMAT:
            raise error("newer_format.any", path=self.root, found=found, known=FORMAT)
        try:
            for folder in (self.models, self.datasets, self.jobs, self.routes):
                folder.mkdir(parents=True, exist_ok=True)
            if found is None:
                self.remember("format", FORMAT)
        except OSError as cause:
            raise error("workspace_unusable.any", path=self.root, cause=cause.strerror) from cause

    def setting(self, key: str) -> Any:
        return read_json(self._settings).get(key)

    def remember(self, key: str, value: Any) -> None:
        write_json(self._settings, read_json(self._settings) | {key: value})

    def model_names(self) -> list[str]:
        """Newest first."""
        folders = [each for each in self.models.iterdir() if each.is_dir() and not each.name.startswith(".")]
        return [each.name for each in sorted(folders, key=lambda each: -each.stat().st_mtime)]

    def free_name(self, wish: str, taken: Collection[str] = (), suffixes: Collection[str] = ("",)) -> str:
        """`wish`, or `wish-2` and so on: the first that is unused with each of the suffixes."""
        used = {*taken, *self.model_names()}
        names = (wish if number == 1 else f"{wish}-{number}" for number in count(1))
        return next(name for name in names if used.isdisjoint(name + suffix for suffix in suffixes))

    def keep_dataset(self, upload: Path) -> Path:
        """Copy an upload to where it outlives the page."""
        with upload.open("rb") as file:
            kept = self.datasets / hashlib.file_digest(file, "sha256").hexdigest()[:12] / upload.name
        if not kept.exists() or kept.stat().st_size != upload.stat().st_size:
            kept.parent.mkdir(exist_ok=True)
            shutil.copyfile(upload, kept)
        return kept

    def draft(self, job: str) -> Path:
        return self.models / f".draft-{job}"

    @contextmanager
    def new_model(self, name: str, job: str) -> Iterator[Path]:
        """A fresh folder that becomes the model `name` only if the block ends well."""
        draft = self.draft(job)
        shutil.rmtree(draft, ignore_errors=True)
        draft.mkdir()
        try:
            yield draft
            flush(draft)
            if (self.models / name).exists():
                raise error("name_taken.any", name=name, free=self.free_name(name))
            draft.rename(self.models / name)
        finally:
            shutil.rmtree(draft, ignore_errors=True)
