"""Tuneproof's own lines in a job's log. The log is in English, and their translations are kept beside it."""

import json
import os
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from webui.core.i18n import LANGUAGES, Translator

JOB_VARIABLE = "TUNEPROOF_JOB"  # the folder of the job that a process belongs to
_TRANSLATIONS_FILE = "log-translations.jsonl"


def log(key: str, /, **params: Any) -> None:
    """Logs a string of `locales/*/log.yaml`."""
    log_in_words(lambda words: words(f"log.{key}", **params))


def log_in_words(say: Callable[[Translator], str]) -> None:
    stamp = time.strftime("%H:%M:%S")
    texts = {language: f"{stamp} {say(Translator(language))}" for language in LANGUAGES}
    if folder := os.environ.get(JOB_VARIABLE):
        with suppress(OSError), Path(folder, _TRANSLATIONS_FILE).open("a") as file:  # a full disk is reported elsewhere
            file.write(json.dumps(texts) + "\n")
    print(texts["en"], flush=True)


def tail(file: Path, max_bytes: int) -> str:
    if not file.exists():
        return ""
    with file.open("rb") as opened:
        size = opened.seek(0, os.SEEK_END)
        opened.seek(max(0, size - max_bytes))
        return opened.read().decode("utf-8", "replace")


def translated(log_tail: str, folder: Path, language: str) -> str:
    """Returns the end of a job's log with Tuneproof's own lines in this language. Those of libraries stay."""
    lines: dict[str, str] = {}
    for stored in tail(folder / _TRANSLATIONS_FILE, 8 * len(log_tail) + 1000).splitlines():
        with suppress(ValueError):  # the first and the last may be cut
            texts = json.loads(stored)
            lines.update(zip(texts["en"].split("\n"), texts[language].split("\n"), strict=False))
    return "\n".join(lines.get(line, line) for line in log_tail.split("\n"))
