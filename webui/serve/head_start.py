"""An engine's process, started before its model is ready, so that its imports run beside the job's other work.

It is as fresh as any other: until it is asked to serve, it has seen no model and touched no device.
"""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from webui.system.children import Child, waiting_child
from webui.system.devices import held_cards, reserved_bytes
from webui.system.machine import has_memory_for_imports

_MODULE = "webui.serve.engine_process"

_waiting: dict[str, tuple[Child, ExitStack]] = {}  # by the engine's name. Closing the stack ends the process.


def _has_memory_to_spare() -> bool:
    for_the_job = 0 if held_cards() else reserved_bytes() or 0
    return has_memory_for_imports(for_the_job)


@contextmanager
def head_start(engine: str | None) -> Iterator[None]:
    """Keeps a process ready for the block's first `engine_process` of this engine. One for another is ended."""
    for other in _waiting.keys() - {engine}:
        _, other_ending = _waiting[other]
        other_ending.close()
    with ExitStack() as ending:
        if engine and engine not in _waiting and _has_memory_to_spare():
            _waiting[engine] = ending.enter_context(waiting_child(_MODULE, engine)), ending
            ending.callback(_waiting.pop, engine, None)
        yield


@contextmanager
def engine_process(engine: str) -> Iterator[Child]:
    """Yields a process that waits for its request, and ends it with the block."""
    if engine in _waiting:
        ready, ending = _waiting.pop(engine)
        with ending:
            if ready.process.poll() is None:
                yield ready
                return
    with waiting_child(_MODULE, engine) as started:
        yield started
