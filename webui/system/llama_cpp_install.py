"""Install conda-forge's llama.cpp beside this Python's environment, without conda.

The solver is told of the machine's NVIDIA driver, so it takes a CUDA build where one can run.
"""

import asyncio
import fcntl
import os
import shutil
import sys
from pathlib import Path

import rattler

from webui.core.i18n import Translator
from webui.core.log import log
from webui.core.problems import ProblemError, error
from webui.system import programs


def install(folder: Path = programs.OWN_LLAMA_CPP, upgrade: bool = False) -> None:
    """Leaves an earlier install as it is, unless the new one runs."""
    partial = folder.with_name(f"{folder.name}-partial")
    try:
        with Path(f"{folder}.lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if folder.exists() and not upgrade:
                return
            shutil.rmtree(partial, ignore_errors=True)
            asyncio.run(_download(partial, folder))
            programs.Running([str(partial / "bin/llama-server"), "--version"]).require_success("llama-server")
            shutil.rmtree(folder, ignore_errors=True)
            partial.rename(folder)
    except Exception as failure:  # rattler's errors have no common class
        cause = failure.problem if isinstance(failure, ProblemError) else str(failure)
        raise error("engine_missing.not_installed", folder=folder, cause=cause) from failure


async def _download(partial: Path, folder: Path) -> None:
    channel = os.environ.get("TUNEPROOF_CONDA_FORGE", "conda-forge")
    machine = rattler.VirtualPackage.detect(rattler.VirtualPackageOverrides.from_env())
    records = await rattler.solve([channel], ["llama.cpp"], virtual_packages=machine)
    log("installing", files=", ".join(record.file_name for record in records if record.name == "llama.cpp"))
    await rattler.install(records, partial, alternative_target_prefix=folder, show_progress=sys.stderr.isatty())


if __name__ == "__main__":
    try:
        install(upgrade=True)
    except ProblemError as refusal:
        words = Translator("en")
        sys.exit(f"{refusal.problem.message(words)}\n{refusal.problem.fix(words)}")
