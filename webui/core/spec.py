"""What the specs of all jobs have in common.

A spec is the typed description of one job. The page's controls, the command's flags, the YAML file and the reference
page are all derived from its fields. `None` means that Tuneproof chooses the value.
"""

import shlex
from typing import Any, Literal
from urllib.parse import urlsplit

from pydantic import field_validator

from webui.core.fields import Options, is_plain_url, option

Dtype = Literal["float32", "bfloat16", "float16"]


def trust_option() -> Any:
    return option(
        False,
        "Run the model's own code",
        "Some models ship Python code. Allow it only if you trust their author.",
        holds="code",
    )


class JobSpec(Options):
    """A subclass narrows `kind` to its own name, which is also the name of its command."""

    kind: str

    @property
    def job_name(self) -> str:
        """What the job is called in lists."""
        return self.kind


class UserJob(JobSpec):
    """A job that a user can submit."""

    @property
    def hosts(self) -> list[str]:
        """The hosts of the URLs that the job sends rows to."""
        named = [text.strip() for text in (*self.texts_holding("model"), *self.texts_holding("host"))]
        return list(dict.fromkeys(urlsplit(text).netloc for text in named if is_plain_url(text)))

    def command(self) -> str:
        """Returns the command line that submits this spec."""
        return shlex.join(["tuneproof", self.kind, *self.arguments()])


class ModelJob(UserJob):
    """A job that loads a model."""

    devices: str | None = option(
        None, "Device", "cuda:0, mps, cpu, or several such as cuda:0,cuda:1. By default the freest.", holds="text"
    )
    trust_remote_code: bool = trust_option()

    @field_validator("devices")
    @classmethod
    def _in_lower_case(cls, devices: str | None) -> str | None:
        return devices.lower() if devices else devices


def target_option(effect: str) -> Any:
    description = f"Such as 0.95. {effect} It goes by the rows that were held out in training."
    return option(None, "Target accuracy", description, gt=0, lt=1, blank="none")


def thorough_option() -> Any:
    return option(
        False, "Thorough check", "Compare every recorded token, and try a server's whole context. It is slower."
    )
