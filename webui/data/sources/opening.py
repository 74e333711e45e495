"""From what the user typed to the files that hold the rows. Where there is a choice, the user makes it."""

import os
import posixpath
import re
import zipfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, Self

from webui.core.fields import AMOUNT, is_hub_id
from webui.core.problems import error
from webui.data import formats, limits
from webui.data.options import DataOptions, PromptOptions
from webui.data.sources import dataset_info
from webui.data.sources.hub_dataset import HubDataset
from webui.data.sources.trees import FileTree, Folder, Zip, is_workbook

ALL = "*"
SHEET_SEPARATOR = "/"  # no sheet's name can have one
_DATA = re.compile(r"\.(csv|tsv|jsonl?|ndjson|parquet|xlsx|xls|txt)(\.gz)?$|\.gz$", re.I)
_NOT_DATA = re.compile(r"(^|/)(\.|~\$|__MACOSX/|(readme|licen[sc]e|dataset_infos?|state|requirements)\.[^/]*$)", re.I)
_TRAINING = re.compile(r"(^|[^a-z])train(ing)?([^a-z]|$)|训练", re.I)
_SHARD_NUMBER = re.compile(r"[-_.]?\d+(-of-\d+[^.]*)?(?=\.[^/]*$)")  # as in train-00000-of-00002.parquet
_COLUMNS_SUFFIX = re.compile(r"\[\[(.{0,500}?)->(.{0,500})\]\]$")
_AMOUNT_SUFFIX = re.compile(rf"\s*#\s*({AMOUNT})$")
_DOCUMENT_MEMBERS = {"[Content_Types].xml", "mimetype"}  # Office and OpenDocument files are zips that hold one


@dataclass
class DataSource:
    tree: FileTree
    names: list[str]  # the files of the tree that are to be read
    title: str
    entry: dataset_info.DatasetEntry | None = None
    sheet: str | None = None

    @property
    def sheets(self) -> list[str | None]:
        """The sheets that were named, or one None."""
        return [*dict.fromkeys(self.sheet.split(SHEET_SEPARATOR))] if self.sheet else [None]


def _path(data: str) -> Path:
    return Path(os.path.expanduser(data))  # noqa: PTH111 (Path's version raises on an unknown user)


def _is_on_hub(data: str) -> bool:
    """Returns whether `data` is a dataset's id. A mistyped data/rows.csv is a missing file, and is not sent there."""
    if not is_hub_id(data):
        return False
    is_named_like_a_file = _DATA.search(data) or data.endswith(".zip")
    return not is_named_like_a_file and not _path(data).exists()


class MixEntry(NamedTuple):
    """One of `mix`, which is written SOURCE[::PART][[QUESTION->ANSWER]][#ROWS]. What is not given is empty."""

    data: str
    data_part: str = ""
    prompt_column: str = ""
    answer_column: str = ""
    data_rows: str = ""

    @classmethod
    def parse(cls, entry: str) -> Self:
        data = entry.strip()
        if os.path.exists(_path(data)):  # noqa: PTH110 (Path's version raises on a name too long)
            return cls(data)  # its own name may contain any of the marks
        rows = ""
        columns: tuple[str, ...] = ("", "")
        if amount := _AMOUNT_SUFFIX.search(data):
            rows = amount.group(1)
            data = data[: amount.start()]
        if named := _COLUMNS_SUFFIX.search(data):
            columns = named.groups()
            data = data[: named.start()]
        data, _, part = data.partition("::")
        return cls(data or entry, part, columns[0], columns[1], rows)

    def written(self) -> str:
        part = f"::{self.data_part}" if self.data_part else ""
        has_columns = self.prompt_column or self.answer_column
        columns = f"[[{self.prompt_column}->{self.answer_column}]]" if has_columns else ""
        rows = f"#{self.data_rows}" if self.data_rows else ""
        return self.data + part + columns + rows


def mixed_in(options: DataOptions, entry: str) -> DataOptions:
    """Returns the options that read one entry of `mix`."""
    given = {name: value for name, value in MixEntry.parse(entry)._asdict().items() if value}
    mixed = DataOptions.model_validate(
        {"data": entry, **given, "skip_bad_rows": options.skip_bad_rows, "seed": options.seed}
    )
    if options.takes_prompts:
        return PromptOptions(**mixed.model_dump(), keeps_columns=options.uses_every_column)
    return mixed


def with_absolute_paths(options: DataOptions) -> dict[str, str | list[str] | None]:
    """Returns the options that name files, with absolute paths, so that they hold in any working folder."""

    def anchor(data: str) -> str:
        return data if _is_on_hub(data) else str(_path(data).absolute())

    def anchor_entry(entry: str) -> str:
        data = mixed_in(options, entry).data
        part_and_rows = entry.strip().removeprefix(data)
        return anchor(data) + part_and_rows

    return {
        "data": anchor(options.data) if options.data else options.data,
        "mix": [anchor_entry(entry) for entry in options.mix],
        "eval_data": anchor_entry(options.eval_data) if options.eval_data else options.eval_data,
    }


@contextmanager
def open_source(data: str, part: str | None) -> Iterator[DataSource]:
    """Finds the files to read. An `OSError`, here or in the caller's block, becomes a `ProblemError`."""
    path = _path(data)
    with ExitStack() as stack:
        try:
            if _is_on_hub(data):
                yield _in_tree(HubDataset(data), part)
            elif path.is_dir():
                yield _in_tree(Folder(path), part)
            elif not path.is_file():
                raise error("missing_file.data", path=path)
            elif archive := _open_archive(path, stack):
                yield _in_tree(Zip(archive, path), part)
            else:
                yield _single_file(path, part)
        except OSError as cause:
            raise error("unreadable_data.system", file=cause.filename or path, cause=cause.strerror) from cause


def _open_archive(path: Path, stack: ExitStack) -> zipfile.ZipFile | None:
    """Returns the file as a zip of data files, or None if it is no zip or is a workbook."""
    limits.check_size(path.name, path.stat().st_size)
    with path.open("rb") as file:
        if file.read(len(formats.ZIP)) != formats.ZIP:
            return None
    try:
        archive = stack.enter_context(zipfile.ZipFile(path))
    except (zipfile.BadZipFile, NotImplementedError, UnicodeError) as cause:
        raise error("unreadable_data.damaged", file=path.name, cause=cause) from cause
    if is_workbook(archive):
        return None
    if not _DOCUMENT_MEMBERS.isdisjoint(archive.namelist()):
        raise error("unreadable_data.format", file=path.name, format="Word/OpenDocument")
    return archive


def _single_file(path: Path, part: str | None) -> DataSource:
    tree = Folder(path.parent, path.name)
    if source := _from_registry(tree, path.name, part):
        return source
    return DataSource(tree, [path.name], path.name, sheet=part)


def _in_tree(tree: FileTree, part: str | None) -> DataSource:
    """Returns the source that `part` names: an entry of dataset_info.json, or else FILES[::SHEET]."""
    names = tree.names()
    registries = [name for name in names if posixpath.basename(name) == dataset_info.NAME]
    if registries and part not in names:
        topmost = min(registries, key=len)
        if source := _from_registry(tree, topmost, part):
            return source
    files, _, sheet = (part or "").partition("::")
    chosen = _choose_files(tree, names, files or None)
    title = f"{tree.title}/{chosen[0]}" if len(chosen) == 1 else tree.title
    return DataSource(tree, chosen, title, sheet=sheet or None)


def _data_files(tree: FileTree, names: list[str]) -> list[str]:
    return [name for name in names if _DATA.search(name) and not _NOT_DATA.search(name) and tree.size(name) is not None]


def _choose_files(tree: FileTree, names: list[str], part: str | None) -> list[str]:
    """Returns the files named by `part`; else the only set of shards, or the only one named for training."""
    if part in names and tree.size(part) is not None:
        return [part]
    files = _data_files(tree, names)
    if not files:
        raise error("no_rows.no_files", file=tree.title)
    shard_sets = _shard_sets(files)
    if part in shard_sets:
        return shard_sets[part]
    if part == ALL:
        return files
    if part is None and all(name.lower().endswith(".txt") for name in files):
        return files

    candidates = list(shard_sets)
    if part is not None:
        folder = part.rstrip("/") + "/"
        candidates = [name for name in candidates if name.startswith(folder)]
    for_training = [name for name in candidates if _TRAINING.search(name)]
    likely = for_training or candidates
    if len(likely) != 1:
        raise error("ambiguous_part.ask", file=tree.title, parts=[*shard_sets, ALL])
    return shard_sets[likely[0]]


def _shard_sets(files: list[str]) -> dict[str, list[str]]:
    """Groups the files that differ only in a number, under a name such as train*.csv. A lone file keeps its name."""
    by_pattern: dict[str, list[str]] = {}
    for name in files:
        pattern = _SHARD_NUMBER.sub(ALL, name, count=1)
        by_pattern.setdefault(pattern, []).append(name)
    shard_sets = {}
    for pattern, shards in by_pattern.items():
        name = pattern if len(shards) > 1 else shards[0]
        shard_sets[name] = shards
    return shard_sets


def _from_registry(tree: FileTree, registry_name: str, part: str | None) -> DataSource | None:
    """Returns the source of the entry `part`, or of the only entry. Returns None if the file has no entries."""
    entries = dataset_info.read_entries(tree, registry_name)
    if not entries:
        return None
    if part not in entries and (part or len(entries) > 1):
        raise error("ambiguous_part.ask", file=posixpath.basename(registry_name), parts=list(entries))
    title = part or next(iter(entries))
    entry = entries[title]

    if entry.hf_hub_url and is_hub_id(entry.hf_hub_url):
        hub = HubDataset(entry.hf_hub_url)
        subset = None if entry.subset == "default" else entry.subset
        return DataSource(hub, _choose_files(hub, hub.names(), entry.folder or subset), title, entry)
    name = tree.resolve(registry_name, entry.file_name or "")
    files = _files_at(tree, name) if name else []
    if not files:
        raise error("missing_file.entry", entry=title, file=entry.file_name or entry.hf_hub_url)
    return DataSource(tree, files, title, entry)


def _files_at(tree: FileTree, name: str) -> list[str]:
    """Returns the file of this name, or else the data files in the folder of this name."""
    if tree.size(name) is not None:
        return [name]
    return [file for file in _data_files(tree, tree.names()) if file.startswith(name + "/")]
