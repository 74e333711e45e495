"""The options of an upload."""

from typing import Literal

from webui.core.fields import option
from webui.core.spec import UserJob


class PublishSpec(UserJob):
    """Upload a result to the Hugging Face Hub, with a model card of its recipe, scores and verdict."""

    positional = "model"
    kind: Literal["publish"] = "publish"
    model: str = option(..., "Model", "An adapter, a merged model or an export.", holds="model")
    repo: str = option(..., "Repository", "owner/name on the hub.", holds="text")
    public: bool = option(False, "Public", "By default only you can see it.")
    system_prompt: Literal["include", "omit"] | None = option(
        None,
        "System prompt",
        "The trained one. By default a private upload has it, and a public one asks.",
    )
    with_reference: bool = option(
        False, "With the reference", "Lets others check it. The reference quotes your rows and your system prompt."
    )
    replace: bool = option(
        False, "Replace", "Also replace a model that was not uploaded from here, and a written README."
    )

    @property
    def has_system_prompt(self) -> bool:
        if self.system_prompt:
            return self.system_prompt == "include"
        return self.with_reference or not self.public

    @property
    def job_name(self) -> str:
        return self.repo
