"""Turn any exception into a cause and a fix."""

import errno
import traceback

from webui.problems import Problem, ProblemError, problem

# Matched by text, so that this module needs no torch.
_SIGNS = (
    ("out of memory", "out_of_memory.device"),
    ("can't allocate memory", "out_of_memory.device"),
    ("cannot allocate memory", "out_of_memory.device"),
    ("no space left on device", "disk_full.any"),
    ("trust_remote_code", "remote_code.any"),
    ("no kernel image is available", "cuda_mismatch.error"),
    ("driver on your system is too old", "cuda_mismatch.error"),
    ("cuda driver version is insufficient", "cuda_mismatch.error"),
)


def explain(crash: BaseException) -> Problem:
    detail = "".join(traceback.format_exception(crash))
    if isinstance(crash, ProblemError):
        return crash.problem.model_copy(update={"detail": crash.problem.detail or detail})
    cause = f"{type(crash).__name__}: {str(crash).strip().partition(chr(10))[0][:300]}"
    if isinstance(crash, MemoryError):
        key = "out_of_memory.device"
    elif isinstance(crash, OSError) and crash.errno in (errno.ENOSPC, errno.EDQUOT):
        key = "disk_full.any"
    else:
        key = next((key for sign, key in _SIGNS if sign in str(crash).lower()), "unexpected_error.any")
    return problem(key, cause=cause, detail=detail)
