"""What reading a file showed about it."""

from dataclasses import dataclass, field

from webui.data.report.notes import Notes


@dataclass
class Found:
    encoding: str | None = None
    sheets: list[str] = field(default_factory=list)
    notes: Notes = field(default_factory=Notes)  # by the key of the warning or the remark that tells the user
