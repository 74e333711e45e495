"""What the comparison of a merged model's tensors found, so that its deployment need not read them all again."""

from contextlib import suppress
from pathlib import Path

from webui import __version__
from webui.core.problems import ProblemError
from webui.core.verdicts import Report
from webui.core.workspace import Workspace, read_json, write_json
from webui.models.locate import Source
from webui.models.provenance.identity import files_stamp, joined

_FINDINGS = {"tensors", "precision", "rounded_away", "update_scale"}


class Compared:
    def __init__(self, merged: Source, adapter: Source, workspace: Workspace) -> None:
        """Make it before the comparison, so that a file that changes meanwhile counts as changed."""
        folders = (merged.folder, adapter.folder, adapter.weights)
        self._stamp = joined([__version__, *map(files_stamp, folders)])
        self._file: Path = workspace.root / "compared" / f"{joined([str(merged.folder)])}.json"

    def recall(self, report: Report) -> bool:
        """Fills in the report, if these very files were found sound and none has been written to since."""
        stored = {}
        with suppress(ProblemError):  # a damaged note is as good as none
            stored = read_json(self._file)
        if stored.get("stamp") != self._stamp:
            return False
        for name in _FINDINGS:
            setattr(report, name, stored[name])
        return True

    def keep(self, report: Report) -> None:
        self._file.parent.mkdir(exist_ok=True)
        write_json(self._file, report.model_dump(include=_FINDINGS) | {"stamp": self._stamp})
