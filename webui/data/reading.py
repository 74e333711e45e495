"""One source as a stream of conversations. It fills in an account of how the source was read as it goes."""

import json
from collections.abc import Callable, Generator, Iterator
from contextlib import closing
from functools import partial
from itertools import chain
from typing import Any

from webui.data import formats, images, layouts, limits
from webui.data.conversation import LABELLED_BY, Conversation
from webui.data.formats.found import Found
from webui.data.layouts.cells import as_text
from webui.data.options import DataOptions
from webui.data.records import BadRow, Record, beginning, plain
from webui.data.report.account import LoadReport
from webui.data.report.rejects import Reject
from webui.data.row import Row
from webui.data.sample import Sample
from webui.data.sources.opening import DataSource, open_source
from webui.data.text import without_surrogates

_ROWS_SAMPLED = 1000
_FindImage = Callable[[Any], str]  # takes an image as a row gives it, and returns where it is


def read(
    options: DataOptions, account: LoadReport, keep: images.StoreImage | None = None
) -> Iterator[Conversation | Reject]:
    """Yields the rows. Without `keep`, images are found but not read."""
    with closing(read_with_records(options, account, keep)) as pairs:
        for _, row in pairs:
            yield row


def read_with_records(
    options: DataOptions, account: LoadReport, keep: images.StoreImage | None = None
) -> Generator[tuple[Record, Conversation | Reject], None, None]:
    with open_source(options.data, options.data_part) as source:
        account.file = source.title
        account.files = len(source.names)
        for name in source.names:
            file = source.title if account.files == 1 else f"{source.title}/{name}"
            find_image = partial(images.locate, tree=source.tree, beside=name, keep=keep)
            for sheet in source.sheets:
                place = f"{file} [{sheet}]" if len(source.sheets) > 1 else file
                sheets_before = len(account.found.sheets)
                with closing(_records(source, name, place, options.changed(data_part=sheet), account.found)) as records:
                    yield from _rows_of_file(records, place, options, account, find_image)
                if len(account.found.sheets) == sheets_before:  # it is no workbook
                    break


def _records(
    source: DataSource, name: str, file: str, options: DataOptions, found: Found
) -> Generator[Record, None, None]:
    """Yields the records of one file, which is `name` in the source's tree and `file` in messages."""
    size = source.tree.size(name) or 0
    limits.check_size(file, size)
    entry = source.entry
    with source.tree.open(name) as stream:
        for record in formats.read_records(stream, size, file, options, found):
            if entry and isinstance(record.value, dict):
                dropped = (record.dropped or {}) | entry.unlisted(record.value)
                record = Record(record.line, entry.rename(record.value), record.quote(), dropped)
            yield record


def _rows_of_file(
    records: Iterator[Record], file: str, options: DataOptions, account: LoadReport, find_image: _FindImage
) -> Iterator[tuple[Record, Conversation | Reject]]:
    head = beginning(records, _ROWS_SAMPLED, lambda record: len(record.quote()))
    if not head:
        return
    sample = Sample(file, [record.value for record in head if isinstance(record.value, dict)])
    layout = layouts.detect(sample, options)
    account.begin_file(layout, sample)

    for record in chain(head, records):
        try:
            if isinstance(record.value, BadRow):
                raise record.value
            row = Row(sample.respelled(record.value))
            if row.key("videos", "audios"):
                raise BadRow("media")
            conversation = layout.read(row)
            conversation.labelled_by = _take_origin(row)
            if options.uses_every_column:
                conversation.columns = _take_columns(row)
            conversation.images = [find_image(image) for image in conversation.images]
        except BadRow as bad_row:
            reject = Reject.of(file, record.line, bad_row, record.quote())
            account.count_reject(reject)
            yield record, reject
            continue
        if record.dropped:
            Row(record.dropped, row.trace)  # nothing takes its fields, so they are reported
        account.count_row(row.trace, file, record.line)
        conversation.file = file
        conversation.line = record.line
        yield record, conversation


def _take_origin(row: Row) -> dict[str, Any] | None:
    """Returns what `generate` noted about the model that wrote the row's answer."""
    origin = row.values.get(LABELLED_BY)
    if not isinstance(origin, dict) or not isinstance(origin.get("teacher"), str):
        return None
    as_text(origin)  # raises if it holds a broken character
    row.take_column(LABELLED_BY)
    row.note("ui.data.model_labelled", origin["teacher"])
    return plain(origin) | {"teacher": str(origin["teacher"])}


def _take_columns(row: Row) -> dict[str, Any]:
    """Returns the row's values in JSON's own types."""
    return json.loads(without_surrogates(json.dumps(plain(row.take_all()), ensure_ascii=False, default=str)))
