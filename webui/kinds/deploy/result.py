"""What a job that serves a model reports."""

from webui.verify.result import CheckedResult


class ServerResult(CheckedResult):
    model: str | None = None  # the name to ask for
    socket: str | None = None  # where its engine listens
    identity: str | None = None  # of the local files that it loaded


class DeployResult(ServerResult):
    url: str | None = None
    context: int | None = None  # the most tokens in a request
    system: str | None = None  # the system prompt that the model was trained with
    example: str | None = None  # a question to try it on
