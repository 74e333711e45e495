"""The options of a model that is loaded for chatting."""

from pathlib import Path
from typing import Literal

from webui.core.fields import option
from webui.core.spec import ModelJob


class ChatSpec(ModelJob):
    """Load a model for chatting. It gives way to queued work."""

    positional = "model"
    kind: Literal["chat"] = "chat"
    model: str = option(..., "Model", "A deployment, a merged model, an adapter, a folder or a hub id.", holds="model")

    @property
    def job_name(self) -> str:
        return Path(self.model).name
