"""The numbered versions of an API name, and the order in which they served it."""

import fcntl
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from pydantic import BaseModel

from webui.core.fields import MAX_NAME_LENGTH
from webui.core.problems import error
from webui.core.workspace import Workspace, after_move, read_json, write_json
from webui.kinds.deploy.spec import DeploySpec
from webui.models.locate import identity_of
from webui.serve.gateway import routes


class Version(BaseModel):
    """One model with one set of settings. If the two are deployed again, they get their number back."""

    number: int
    spec: DeploySpec  # that serves it under this name alone
    identity: str | None  # of the model's files

    @property
    def model_name(self) -> str:
        """The model as clients are told it. They have no business with this machine's folders."""
        model = self.spec.model
        return Path(model).name if model.startswith("/") else model


class History(BaseModel):
    versions: list[Version] = []
    served: list[int] = []  # their numbers, the latest last. A rollback takes that one off.

    def version(self, number: int) -> Version:
        return self.versions[number - 1]

    @property
    def previous(self) -> Version | None:
        return self.version(self.served[-2]) if len(self.served) > 1 else None


class Versions:
    def __init__(self, workspace: Workspace, name: str) -> None:
        self._name = name
        self._path = workspace.root / "versions" / f"{name}.json"

    def history(self) -> History:
        return History.model_validate(read_json(self._path))

    @contextmanager
    def _changing(self) -> Iterator[History]:
        self._path.parent.mkdir(exist_ok=True)
        with self._path.with_name(".lock").open("ab") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            history = self.history()
            yield history
            write_json(self._path, history.model_dump(mode="json"))

    def numbered(self, deployment: DeploySpec, identity: str | None) -> Version:
        """Returns the version that this deployment would serve under the name. A new one gets the next number."""
        spec = deployment.serving_only(self._name)
        with self._changing() as history:
            for version in history.versions:
                if (version.spec, version.identity) == (spec, identity):
                    return version
            history.versions.append(Version(number=len(history.versions) + 1, spec=spec, identity=identity))
            return history.versions[-1]

    def note_serving(self, number: int) -> None:
        with self._changing() as history:
            if history.served[-2:-1] == [number]:
                history.served.pop()
            elif history.served[-1:] != [number]:
                history.served.append(number)


def rollback_spec(name: str, workspace: Workspace) -> DeploySpec:
    """Returns the deployment that brings back the version before the latest."""
    route = routes.find(workspace, name)
    if route is None:
        raise error("no_rollback.unknown", name=name[:MAX_NAME_LENGTH])
    previous = Versions(workspace, name).history().previous
    if previous is None:
        raise error("no_rollback.first", name=name)
    spec = previous.spec.with_texts_changed("model", lambda model: after_move(model, workspace.root))
    if previous.identity not in (None, identity_of(spec.model, workspace)):
        raise error("no_rollback.changed", name=name, version=previous.number, model=spec.model)
    return spec
