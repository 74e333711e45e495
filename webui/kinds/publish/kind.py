"""The upload, as the queue sees it."""

from webui.core.events import Result, State
from webui.core.fields import is_hub_id
from webui.core.i18n import Words
from webui.core.problems import error
from webui.kinds.kind import Admission, Kind
from webui.kinds.publish.spec import PublishSpec
from webui.models.locate import canonical_name, local_folder


class PublishResult(Result):
    published: str | None = None  # the model's page on the hub

    def summary(self, state: State, words: Words) -> list[str]:
        return [self.published] if self.published else []


def _admit(spec: PublishSpec, admission: Admission) -> list[PublishSpec]:
    repo = spec.repo.strip()
    if not is_hub_id(repo):
        raise error("invalid_option.repo", value=repo[:100])
    model = canonical_name(spec.model, admission.workspace)
    folder = local_folder(model, admission.workspace)
    if folder is None or not folder.is_dir():
        raise error("model_unavailable.nowhere", model=model)
    return [spec.changed(model=model, repo=repo)]


KIND = Kind(spec=PublishSpec, worker="webui.kinds.publish.worker:publish", result=PublishResult, admit=_admit)
