"""The folder of models, datasets and jobs. `docs/reference/workspace.md` describes its format."""

import hashlib
import json
import os
import re
import shutil
import stat
import tempfile
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from webui.core.problems import error

FORMAT = 1
_DATASET_DIGEST_LENGTH = 12
# Paths into a workspace's data and checkpoints. Their folders are named so that they mean the same after a move.
_INNER_PATH = re.compile(r"/.*?/(?P<place>datasets/(?:[0-9a-f]{12}|chat)|jobs/[a-z]+-\d+/checkpoints)/")


def flush(folder: Path) -> None:
    """Syncs the folder's files to the disk. Otherwise a rename may survive a power cut that their content does not."""
    for path in filter(Path.is_file, folder.rglob("*")):
        with suppress(FileNotFoundError), path.open("rb") as file:  # another rank's temporary file may be gone by now
            os.fsync(file.fileno())


def write_text(path: Path, text: str, mode: int | None = None, lasting: bool = True) -> None:
    """Replaces a file atomically, so that neither a reader nor a crash finds half of it.

    If `lasting` is set, the content is synced first, so that this also holds after a power cut.
    """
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
    """Returns a file's JSON object, or an empty one if there is no such file."""
    try:
        value = json.loads(path.read_text("utf-8-sig"))
    except (FileNotFoundError, NotADirectoryError):
        return {}
    except ValueError as cause:
        raise error("damaged_file.json", path=path, cause=cause) from cause
    if not isinstance(value, dict):
        raise error("damaged_file.json", path=path, cause=type(value).__name__)
    return value


def after_move(path: str, root: Path) -> str:
    """Returns where a stored path is now, if it led to the data or a checkpoint of a workspace that moved to `root`."""
    match = _INNER_PATH.match(path)
    if match and not Path(match[0]).exists() and (root / match["place"]).exists():
        return f"{root / match['place']}/{path[match.end() :]}"
    return path


def _made_at(folder: Path) -> int:
    """Returns the time of its oldest file. The folder's own time changes whenever a check writes its verdict there."""
    with suppress(FileNotFoundError, ValueError):  # a file went as it was listed, or there is none
        return min(file.lstat().st_mtime_ns for file in folder.iterdir() if not file.name.startswith("."))
    return 0


class Workspace:
    def __init__(self, root: Path | None = None) -> None:
        self.root = (root or Path(os.environ.get("TUNEPROOF_HOME") or "~/.tuneproof")).expanduser().resolve()
        self.models = self.root / "models"
        self.datasets = self.root / "datasets"
        self.jobs = self.root / "jobs"
        self.routes = self.root / "routes"
        self.references = self.root / "references"
        self._settings = self.root / "workspace.json"
        stored_format = self.setting("format")
        if stored_format is not None and stored_format > FORMAT:
            raise error("newer_format.any", path=self.root, found=stored_format, known=FORMAT)
        try:
            for folder in (self.models, self.datasets, self.jobs, self.routes):
                folder.mkdir(parents=True, exist_ok=True)
            if stored_format is None:
                self.remember("format", FORMAT)
            if not self.setting("was_made_private") and self.root.stat().st_uid == os.getuid():
                self._make_private()
        except OSError as cause:
            raise error("workspace_unusable.any", path=self.root, cause=cause.strerror) from cause

    def _make_private(self) -> None:
        """Closes the folder to other accounts. It is done once, so that the owner can open it to a group again."""
        with suppress(OSError):  # some file systems have no modes, and a workspace may be mounted read-only
            self.root.chmod(stat.S_IRWXU)
            self.remember("was_made_private", True)

    def setting(self, key: str) -> Any:
        return read_json(self._settings).get(key)

    def remember(self, key: str, value: Any) -> None:
        write_json(self._settings, read_json(self._settings) | {key: value})

    def model_names(self) -> list[str]:
        """Returns the names of the models, newest first."""
        folders = [path for path in self.models.iterdir() if path.is_dir() and not path.name.startswith(".")]
        folders.sort(key=_made_at, reverse=True)
        return [folder.name for folder in folders]

    def free_name(self, wish: str, taken: Collection[str] = (), suffixes: Collection[str] = ("",)) -> str:
        """Returns the first of `wish`, `wish-2` and so on that is unused with each of the suffixes."""
        used = {*taken, *self.model_names()}
        name = wish
        number = 1
        while any(name + suffix in used for suffix in suffixes):
            number += 1
            name = f"{wish}-{number}"
        return name

    def keep_dataset(self, upload: Path) -> Path:
        """Copies an upload to where it outlives the page, and returns the copy."""
        with upload.open("rb") as file:
            digest = hashlib.file_digest(file, "sha256").hexdigest()
        kept = self.datasets / digest[:_DATASET_DIGEST_LENGTH] / upload.name
        if not kept.exists() or kept.stat().st_size != upload.stat().st_size:
            kept.parent.mkdir(exist_ok=True)
            shutil.copyfile(upload, kept)
        return kept

    def draft(self, job: str) -> Path:
        """Returns the hidden folder in which a job writes its model until that is complete."""
        return self.models / f".draft-{job}"

    @contextmanager
    def new_model(self, name: str, job: str) -> Iterator[Path]:
        """Yields an empty folder, which becomes the model `name` only if the block raises nothing."""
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
