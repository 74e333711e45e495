"""From what the user typed to the files that hold the rows. Where there is a choice, the user makes it."""

import os
import posixpath
import re
import zipfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from webui.core.fields import AMOUNT, is_hub_id
from webui.core.problems import error
from webui.data import formats, limits, registry
from webui.data.hub_dataset import HubDataset
from webui.data.options import DataOptions
from webui.data.trees import Folder, Tree, Zip

ALL = "*"
_DATA = re.compile(r"\.(csv|tsv|jsonl?|ndjson|parquet|xlsx|xls|txt)(\.gz)?$|\.gz$", re.I)
_NOT_DATA = re.compile(r"(^|/)(\.|~\$|__MACOSX/|(readme|licen[sc]e|dataset_infos?|state|requirements)\.[^/]*$)", re.I)
_TRAINING = re.compile(r"(^|[^a-z])train(ing)?([^a-z]|$)|训练", re.I)
_SHARD = re.compile(r"[-_.]?\d+(-of-\d+[^.]*)?(?=\.[^/]*$)")


@dataclass
class Source:
    tree: Tree
    names: list[str]
    title: str
    entry: registry.Entry | None = None
    sheet: str | None = None


def _path(data: str) -> Path:
    return Path(os.path.expanduser(data))  # noqa: PTH111 (Path's version raises on an unknown user)


def _is_on_hub(data: str) -> bool:
    """A mistyped data/rows.csv is a missing file, and is not sent to the hub."""
    return is_hub_id(data) and not _DATA.search(data) and not data.endswith(".zip") and not _path(data).exists()


def mixed_in(options: DataOptions, entry: str) -> DataOptions:
    """One of `mix`, which is SOURCE[::PART][#ROWS], as options of its own."""
    data, part, rows = entry.strip(), None, None
    if not os.path.exists(_path(data)):  # noqa: PTH110 (Path's version raises on a name too long)
        if amount := re.search(rf"\s*#\s*({AMOUNT})$", data):
            data, rows = data[: amount.start()], amount[1]
        data, _, part = data.partition("::")
    return DataOptions(
        data=data or entry,
        data_part=part or None,
        data_rows=rows,
        skip_bad_rows=options.skip_bad_rows,
        seed=options.seed,
    )


def anchored(options: DataOptions) -> dict[str, str | list[str] | None]:
    """The options that name files, changed to hold in any working folder."""

    def anchor(data: str) -> str:
        return data if _is_on_hub(data) else str(_path(data).absolute())

    def anchor_entry(entry: str) -> str:
        data = mixed_in(options, entry).data
        return anchor(data) + entry.strip().removeprefix(data)

    return {
        "data": options.data and anchor(options.data),
        "mix": [anchor_entry(each) for each in options.mix],
        "eval_data": options.eval_data and anchor_entry(options.eval_data),
    }


@contextmanager
def open_source(data: str, part: str | None) -> Iterator[Source]:
    path = _path(data)
    with ExitStack() as stack:
        try:
            if _is_on_hub(data):
                yield _in_tree(HubDataset(data), part)
            elif path.is_dir():
                yield _in_tree(Folder(path), part)
            elif not path.is_file():
                raise error("missing_file.data", path=path)
            elif archive := _archive(path, stack):
                yield _in_tree(Zip(archive, path), part)
            else:
                tree = Folder(path.parent, path.name)
                yield _registered(tree, path.name, part) or Source(tree, [path.name], path.name, sheet=part)
        except OSError as cause:
            raise error("unreadable_data.system", file=cause.filename or path, cause=cause.strerror) from cause


def _archive(path: Path, stack: ExitStack) -> zipfile.ZipFile | None:
    limits.check_size(path.name, path.stat().st_size)
    with path.open("rb") as file:
        if file.read(4) != formats.ZIP:
            return None
    try:
        archive = stack.enter_context(zipfile.ZipFile(path))
    except (zipfile.BadZipFile, NotImplementedError, UnicodeError) as cause:
        raise error("unreadable_data.damaged", file=path.name, cause=cause) from cause
    if not formats.is_workbook(archive) and {"[Content_Types].xml", "mimetype"} & {*archive.namelist()}:
        raise error("unreadable_data.format", file=path.name, format="Word/OpenDocument")
    return None if formats.is_workbook(archive) else archive


def _in_tree(tree: Tree, part: str | None) -> Source:
    names = tree.names()
    registries = sorted((name for name in names if posixpath.basename(name) == registry.NAME), key=len)
    if registries and part not in names and (source := _registered(tree, registries[0], part)):
        return source
    part, _, sheet = (part or "").partition("::")
    chosen = _choose(tree, names, part or None)
    title = f"{tree.title}/{chosen[0]}" if len(chosen) == 1 else tree.title
    return Source(tree, chosen, title, sheet=sheet or None)


def _data_files(tree: Tree, names: list[str]) -> list[str]:
    return [name for name in names if _DATA.search(name) and not _NOT_DATA.search(name) and tree.size(name) is not None]


def _choose(tree: Tree, names: list[str], part: str | None) -> list[str]:
    """The files named by `part`; else the only set of shards, or the only one named for training."""
    if part in names and tree.size(part) is not None:
        return [part]
    files = _data_files(tree, names)
    if not files:
        raise error("no_rows.no_files", file=tree.title)
    sets: dict[str, list[str]] = {}
    for name in files:
        sets.setdefault(_SHARD.sub(ALL, name, count=1), []).append(name)
    sets = {key if len(each) > 1 else each[0]: each for key, each in sets.items()}
    if part in sets:
        return sets[part]
    if part == ALL or (part is None and all(name.lower().endswith(".txt") for name in files)):
        return files
    within = [key for key in sets if part is None or key.startswith(part.rstrip("/") + "/")]
    if len(likely := [key for key in within if _TRAINING.search(key)] or within) == 1:
        return sets[likely[0]]
    raise error("ambiguous_part.ask", file=tree.title, parts=[*sets, ALL])


def _registered(tree: Tree, name: str, part: str | None) -> Source | None:
    if not (entries := registry.read_entries(tree, name)):
        return None
    if part not in entries and (part or len(entries) > 1):
        raise error("ambiguous_part.ask", file=posixpath.basename(name), parts=list(entries))
    part = part or next(iter(entries))
    entry = entries[part]
    if entry.hf_hub_url and is_hub_id(entry.hf_hub_url):
        tree = HubDataset(entry.hf_hub_url)
        subset = None if entry.subset == "default" else entry.subset
        return Source(tree, _choose(tree, tree.names(), entry.folder or subset), part, entry)
    if (file := tree.resolve(name, entry.file_name or "")) and tree.size(file) is not None:
        return Source(tree, [file], part, entry)
    if file and (files := [each for each in _data_files(tree, tree.names()) if each.startswith(file + "/")]):
        return Source(tree, files, part, entry)
    raise error("missing_file.entry", entry=part, file=entry.file_name or entry.hf_hub_url)
