"""How one source was understood: the role of every field that was used, every field that was not, and every guess."""

from dataclasses import dataclass, field
from typing import Any

from webui.core.i18n import Translator
from webui.core.problems import Problem, error, warning
from webui.data import columns
from webui.data.formats.found import Found
from webui.data.layouts.layout import Layout
from webui.data.records import Line
from webui.data.report.notes import Notes, excerpt
from webui.data.report.rejects import Reject
from webui.data.row import Trace
from webui.data.sample import Sample
from webui.data.text import without_surrogates

MAX_BAD_SHARE = 0.2
_BAD_ROWS_ALWAYS_ALLOWED = 2  # however small the file is
_REJECTS_KEPT = 1000
_REMARK = "ui."  # how the key of a note begins that is no warning
_DESCRIBED_BY_LAYOUT = ("question", "answer", "text", "conversation")  # the roles that a layout's own sentence names
# If every row is bad for one of these reasons, the rows are not at fault: the layout was mistaken.
_SIGNS_OF_ANOTHER_LAYOUT = {"not_message", "role", "nested", "no_turn", "no_user"}


@dataclass
class _LayoutUse:
    layout: Layout
    doubts: list[Problem]
    rows: int = 0


@dataclass
class LoadReport:
    file: str
    found: Found = field(default_factory=Found)
    files: int = 1
    is_mixed_in: bool = False
    rows: int = 0
    left_out: int = 0
    rejects: list[Reject] = field(default_factory=list)  # the first ones
    is_whole: bool = True  # else only the file's beginning was read
    taken: int | None = None  # where a count or weight was given
    columns: list[str] = field(default_factory=list)  # that the user can pick
    roles: dict[str, str] = field(default_factory=dict)  # of the columns that were used
    unused: Notes = field(default_factory=Notes)  # by the field's path
    _layouts: list[_LayoutUse] = field(default_factory=list)  # the files of a folder may differ; the latest is last

    def begin_file(self, layout: Layout, sample: Sample) -> None:
        self.columns = [without_surrogates(column) for column in sample.offered]
        use = next((use for use in self._layouts if use.layout == layout), None)
        if use is None:
            use = _LayoutUse(layout, layout.doubts(sample))
        else:
            self._layouts.remove(use)
        self._layouts.append(use)

    def count_row(self, trace: Trace, file: str, line: Line) -> None:
        self.rows += 1
        self._layouts[-1].rows += 1
        self.roles |= trace.roles
        for path, value in trace.unused().items():
            self.unused.add(path, file, line, value)
        for key, example in trace.notes.items():
            self.found.notes.add(key, file, line, example)

    def count_reject(self, reject: Reject) -> None:
        self.left_out += 1
        if self.left_out <= _REJECTS_KEPT:
            self.rejects.append(reject)

    @property
    def needs_a_look(self) -> bool:
        """Whether the user may want to pick other columns: the reading is a guess, or a column of text is unused."""
        unused_columns = set(self.columns).intersection(self._unused_paths(bookkeeping=False))
        return bool(unused_columns) or any(use.doubts for use in self._layouts)

    def summary(self, words: Translator) -> str:
        """Says how the file was understood, so that no guess is silent."""
        sentences = [use.layout.describe(use.rows, words) for use in self._layouts]
        for column, role in self.roles.items():
            if role not in _DESCRIBED_BY_LAYOUT:
                sentences.append(words(f"ui.data.role.{role}", column=column))
        for key, note in self.found.notes.items():
            if key.startswith(_REMARK):
                sentences.append(words(key, **vars(note)))
        if paths := self._unused_paths(bookkeeping=True):
            sentences.append(words("ui.data.unused", fields=", ".join(self._with_examples(paths))))
        if not self.is_whole:
            sentences.append(words("ui.data.beginning"))
        sentences += [words("ui.data.sheet", name=sheet) for sheet in dict.fromkeys(self.found.sheets)]
        if self.files > 1:
            sentences.append(words("ui.data.files", count=self.files))
        if self.found.encoding and not self.found.encoding.startswith("utf"):
            sentences.append(words("ui.data.encoding", name=self.found.encoding))
        if self.taken is not None:
            sentences.append(words("ui.data.taken", count=self.taken))
            if self.is_whole and self.taken > self.rows > 0:
                sentences.append(words("ui.data.repeated", times=round(self.taken / self.rows, 1)))
        return without_surrogates(" ".join(sentences))

    def warnings(self, limit: int | None) -> list[Problem]:
        """Returns the guesses, what was not used, the first `limit` rows that were left out, and their total."""
        problems = [doubt for use in self._layouts for doubt in use.doubts]
        if paths := self._unused_paths(bookkeeping=False):
            problems.append(warning("unused_data.fields", file=self.file, fields=self._with_examples(paths)))
        for key, note in self.found.notes.items():
            if not key.startswith(_REMARK):
                problems.append(warning(key, **vars(note)))
        problems += [reject.problem() for reject in self.rejects[:limit]]
        if self.left_out:
            problems.append(warning("bad_row.total", count=self.left_out, left=self.rows, file=self.file))
        return problems

    def public(self) -> dict[str, Any]:
        """Returns the account as other programs see it, in JSON."""
        roles = {without_surrogates(column): role for column, role in self.roles.items()}
        unused = {without_surrogates(path): note.count for path, note in self.unused.items()}
        return {"file": self.file, "rows": self.rows, "roles": roles, "unused": unused}

    def _unused_paths(self, bookkeeping: bool) -> list[str]:
        return [path for path in self.unused if columns.is_bookkeeping(path.rpartition(".")[2]) == bookkeeping]

    def _with_examples(self, paths: list[str]) -> list[str]:
        return [f'"{excerpt(path)}" ({self.unused[path].example})' for path in paths]

    def require_usable(self, skip_bad_rows: bool) -> None:
        """Raises a `ProblemError` if the source is empty, or if too much of what was read is bad."""
        total = self.rows + self.left_out
        if not total:
            raise error("no_rows.empty", file=self.file)
        good_rows_may_follow = skip_bad_rows and not self.is_whole
        allowed = max(_BAD_ROWS_ALWAYS_ALLOWED, MAX_BAD_SHARE * total)
        if self.rows or good_rows_may_follow:
            if self.left_out <= allowed or skip_bad_rows:
                return
            key = "bad_row.many"
        elif all(reject.reason in _SIGNS_OF_ANOTHER_LAYOUT for reject in self.rejects):
            key = "ambiguous_columns.layout"
        else:
            key = "no_rows.all_bad"
        first = self.rejects[0].problem()
        raise error(key, file=self.file, count=self.left_out, total=total, first=first, columns=self.columns)
