"""Whether a running engine is making progress. One slow answer says little, so it is judged over many looks.

An engine makes progress if it answers and owes nobody anything, or sends a piece of a reply, or is computing. The last
covers a long prompt, and a reply that is not streamed.
"""

import time
from contextlib import suppress

import psutil

from webui.core.problems import ProblemError, error
from webui.serve.client import Client
from webui.serve.protocol.facts import EngineFacts
from webui.system.children import Child

STALLED_SECONDS = 10  # without progress, after which it takes no more requests
FROZEN_SECONDS = 45  # after which it counts as crashed
_ANSWER_SECONDS = 2
_MAX_SECONDS_PER_LOOK = 3  # a longer gap means that this process was paused as well
# It is computing if it has used this much processor time since its last progress, and this share of one core.
_MIN_CPU_SECONDS = 0.25
_MIN_CPU_SHARE = 0.04


class Health:
    def __init__(self, engine: Child, socket: str) -> None:
        self._engine = engine
        self._client = Client(socket=socket, model=None, timeout=_ANSWER_SECONDS)
        self._looked_at: float | None = None
        self._quiet_seconds = 0.0
        self._pieces_sent = 0
        self._cpu_seconds_before = 0.0
        self.idle_seconds = 0.0  # since its last request ended

    @property
    def is_stalled(self) -> bool:
        return self._quiet_seconds >= STALLED_SECONDS

    def look(self) -> None:
        """Call it about once a second. Raises if the engine has died, or has frozen, in which case it is ended."""
        facts = None
        with suppress(ProblemError):
            facts = self._client.describe()
        if self._engine.process.poll() is not None:
            raise self._engine.failure()

        now = time.monotonic()
        self._quiet_seconds += min(now - (self._looked_at or now), _MAX_SECONDS_PER_LOOK)
        self._looked_at = now
        if facts:
            self.idle_seconds = facts.idle_seconds
            self._note_progress(facts)
        if self._quiet_seconds >= FROZEN_SECONDS:
            self._engine.kill()
            raise error("engine_failed.frozen", seconds=FROZEN_SECONDS)

    def _note_progress(self, facts: EngineFacts) -> None:
        cpu_seconds = self._cpu_seconds() if facts.owes_a_reply else self._cpu_seconds_before
        needed = max(_MIN_CPU_SECONDS, _MIN_CPU_SHARE * self._quiet_seconds)
        is_computing = abs(cpu_seconds - self._cpu_seconds_before) >= needed  # it falls when a process ends
        if not facts.owes_a_reply or facts.pieces_sent != self._pieces_sent or is_computing:
            self._quiet_seconds = 0
            self._pieces_sent = facts.pieces_sent
            self._cpu_seconds_before = cpu_seconds

    def _cpu_seconds(self) -> float:
        total = 0.0
        with suppress(psutil.Error):
            root = psutil.Process(self._engine.process.pid)
            for process in (root, *root.children(recursive=True)):
                times = process.cpu_times()
                total += times.user + times.system
        return total
