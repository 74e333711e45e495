"""Read a stream of server-sent events."""

import json
from typing import Any

END_OF_STREAM = b"[DONE]"


class EventSplitter:
    """Finds the events in bytes. Splitting decoded text into lines would also split at U+2028 in a reply."""

    def __init__(self) -> None:
        self.has_ended = False
        self._unfinished_line = b""

    def chunks(self, received: bytes) -> list[dict[str, Any]]:
        """Returns the JSON of each event that these bytes complete."""
        *lines, self._unfinished_line = (self._unfinished_line + received).split(b"\n")
        events = [line.removeprefix(b"data:").strip() for line in lines if line.startswith(b"data:")]
        self.has_ended = self.has_ended or END_OF_STREAM in events
        return [json.loads(event) for event in events if event != END_OF_STREAM]
