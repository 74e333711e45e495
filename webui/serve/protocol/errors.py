"""An error in the shape of OpenAI's API."""

import json

CLIENT_HUNG_UP = 499  # the status that nginx gives such a request


class ApiError(Exception):
    def __init__(self, status: int, message: str, code: str | None = None, param: str | None = None) -> None:
        super().__init__(message)
        self.status = status
        self.body = {"error": {"message": message, "type": _error_type(status), "param": param, "code": code}}


def _error_type(status: int) -> str:
    if status == 429:
        return "rate_limit_error"
    return "invalid_request_error" if status < 500 else "server_error"


def read_error(body: str) -> tuple[str, str | None]:
    """Returns the message of another server's error, and the parameter that it blames, if it names one."""
    try:
        stated = json.loads(body)
        details = stated.get("error", stated)
        param = details.get("param")
        return str(details["message"]), param if isinstance(param, str) else None
    except (ValueError, LookupError, AttributeError):
        return body.strip(), None
