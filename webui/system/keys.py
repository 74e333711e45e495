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
    train: bool = option(False, "May train", "It may also upload files and start trainings through the API.")


def digest(key: str) -> str:
    return hashlib.sha256(key.encode("utf-8", "replace")).hexdigest()


def new_key() -> str:
    return "tp-" + secrets.token_urlsafe(24)


def _digest_in(authorization: str) -> str:
    _scheme, _, key = authorization.partition(" ")
    return digest(key.strip())


def _record(key: str, may_train: bool = False) -> dict[str, Any]:
    """Returns what is stored about a key."""
    return {"sha256": digest(key), "created": time.time(), "may_train": may_train}


class Keys:
    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._path = workspace.root / "keys.json"

    @property
    def are_needed(self) -> bool:
        """Tells whether requests need a key. They do once one was made, even if it is revoked, or with a login."""
        return self._path.exists() or self.are_always_needed

    @property
    def are_always_needed(self) -> bool:
        """Tells whether the page last started with a login, and so may be used by others."""
        return bool(self._workspace.setting("keys_needed"))

    def require(self, always: bool) -> None:
        if always != self.are_always_needed:
            self._workspace.remember("keys_needed", always)

    def accept(self, authorization: str, more: Iterable[str] = ()) -> bool:
        """Tells whether this Authorization header lets a request in. `more` has the digests of other valid keys."""
        given = _digest_in(authorization)
        stored = (record["sha256"] for record in self.all().values())
        if not self.are_needed:
            return True
        return any(hmac.compare_digest(given, valid) for valid in chain(stored, more))

    def may_train(self, authorization: str) -> bool:
        given = _digest_in(authorization)
        trainers = (record["sha256"] for record in self.all().values() if record.get("may_train"))
        return any(hmac.compare_digest(given, valid) for valid in trainers)

    def all(self) -> dict[str, dict[str, Any]]:
        """Returns the record of each key, by its name."""
        return read_json(self._path)

    @contextmanager
    def _changing(self) -> Iterator[dict[str, dict[str, Any]]]:
        """Yields the records under a lock, and stores them when the block ends."""
        with self._path.with_suffix(".lock").open("ab") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            records = self.all()
            yield records
            write_json(self._path, records)

    def add(self, name: str, may_train: bool = False) -> str:
        """Makes a new key, and returns it."""
        with self._changing() as records:
            if name in records:
                raise error("name_taken.key", name=name)
            key = new_key()
            records[name] = _record(key, may_train)
        return key

    def remove(self, name: str) -> None:
        with self._changing() as records:
            if records.pop(name, None) is None:
                raise error("invalid_option.key", name=name)

    def adopt_variable(self) -> None:
        """Stores the key in TUNEPROOF_API_KEY. The gateway may have been started from a shell that lacks it."""
        key = os.environ.get(VARIABLE)
        if not key:
            return
        stored_digest = self.all().get(VARIABLE, {}).get("sha256")
        if stored_digest != digest(key):
            with self._changing() as records:
                records[VARIABLE] = _record(key)
