"""The upload, as the queue sees it."""

from pathlib import Path

from webui.core.events import Result, State
from webui.core.fields import is_hub_id
from webui.core.i18n import Translator
from webui.core.problems import error
from webui.kinds.kind import Admission, Kind
from webui.kinds.publish.spec import PublishSpec
from webui.models.locate import canonical_name, local_folder, own_files
from webui.models.prompting.system_prompt import stored_template, system_in, system_of

_QUOTED_CHARACTERS = 200


class PublishResult(Result):
    published: str | None = None  # the model's page on the hub

    def summary(self, state: State, words: Translator) -> list[str]:
        return [self.published] if self.published else []


def _admit(spec: PublishSpec, admission: Admission) -> list[PublishSpec]:
    repo = spec.repo.strip()
    if not is_hub_id(repo):
        raise error("invalid_option.repo", value=repo[:100])
    model = canonical_name(spec.model, admission.workspace)
    folder = local_folder(model, admission.workspace)
    if folder is None or not folder.is_dir():
        raise error("model_unavailable.nowhere", model=model)
    spec = spec.changed(model=model, repo=repo)
    _require_say_on_system_prompt(spec, folder)
    return [spec]


def _require_say_on_system_prompt(spec: PublishSpec, folder: Path) -> None:
    source = own_files(folder)
    system = system_of(source)
    if system is None or spec.has_system_prompt:
        return
    included = spec.changed(system_prompt="include")
    if spec.with_reference or (source.gguf and system_in(stored_template(source))):
        raise error("publish_failed.system_inside", system=system[:_QUOTED_CHARACTERS], action=included)
    if spec.system_prompt is None:
        raise error("publish_failed.system", system=system[:_QUOTED_CHARACTERS], action=included)


KIND = Kind(spec=PublishSpec, worker="webui.kinds.publish.worker:publish", result=PublishResult, admit=_admit)
