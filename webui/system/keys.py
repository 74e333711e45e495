"""The API keys of a workspace. Only their digests are stored, so a key is shown once."""

import fcntl
import hashlib
import hmac
import os
import secrets
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import chain
from typing import Any

from webui.core.fields import Name, Options, option
from webui.core.problems import error
from webui.core.workspace import Workspace, read_json, write_json

VARIABLE = "TUNEPROOF_API_KEY"


class KeyOptions(Options):
    positional = "name"
    name: Name = option(..., "Key name", "What to call the key.", holds="text")


def digest(key: str) -> str:
    return hashlib.sha256(key.encode("utf-8", "replace")).hexdigest()


def new_key() -> str:
    return "tp-" + secrets.token_urlsafe(24)


class Keys:
    def __init__(self, workspace: Workspace) -> None:
        self._workspace, self._path = workspace, workspace.root / "keys.json"

    @property
    def are_needed(self) -> bool:
        """Once there is one, and always behind a page that has a login."""
        return bool(self.all()) or self.are_always_needed

    @property
    def are_always_needed(self) -> bool:
        """Tells whether the page last started with a login, and so may be used by others."""
        return bool(self._workspace.setting("keys_needed"))

    def require(self, always: bool) -> None:
        if always != self.are_always_needed:
            self._workspace.remember("keys_needed", always)

    def accept(self, authorization: str, more: Iterable[str] = ()) -> bool:
        """`more` are the digests of other keys that count."""
        given, known = digest(authorization.partition(" ")[2].strip()), (each["sha256"] for each in self.all().values())
        return not self.are_needed or any(hmac.compare_digest(given, each) for each in chain(known, more))

    def all(self) -> dict[str, dict[str, Any]]:
        """By name."""
        return read_json(self._path)

    @contextmanager
    def _changing(self) -> Iterator[dict[str, dict[str, Any]]]:
        with self._path.with_suffix(".lock").open("ab") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            yield (keys := self.all())
            write_json(self._path, keys)

    def add(self, name: str) -> str:
        with self._changing() as keys:
            if name in keys:
                raise error("name_taken.key", name=name)
            keys[name] = {"sha256": digest(key := new_key()), "created": time.time()}
        return key

    def remove(self, name: str) -> None:
        with self._changing() as keys:
            if keys.pop(name, None) is None:
                raise error("invalid_option.key", name=name)

    def adopt_variable(self) -> None:
        """The gateway may have been started from another shell, so it can't be left to read the variable itself."""
        if (key := os.environ.get(VARIABLE)) and self.all().get(VARIABLE, {}).get("sha256") != digest(key):
            with self._changing() as keys:
                keys[VARIABLE] = {"sha256": digest(key), "created": time.time()}
