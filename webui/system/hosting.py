"""How the page is hosted, from the environment: who can reach it, and what those who get in may point it at."""

import os
import secrets
from collections.abc import Mapping
from dataclasses import dataclass, field
from ipaddress import ip_address
from pathlib import Path
from urllib.parse import urlsplit

PASSWORD = "TUNEPROOF_PASSWORD"
_CONTAINER_SIGNS = ("/.dockerenv", "/run/.containerenv")


def _listed(text: str | None, separator: str = ",") -> tuple[str, ...]:
    return tuple(filter(None, (each.strip() for each in (text or "").split(separator))))


def host_name(header: str) -> str:
    """Of a Host header, or of a setting that may be written as one."""
    try:
        return urlsplit(header if "://" in header else f"//{header}").hostname or ""
    except ValueError:
        return ""


def allowed_hosts(variables: Mapping[str, str] = os.environ) -> tuple[str, ...]:
    named = _listed(variables.get("TUNEPROOF_ALLOWED_HOSTS")) + _listed(variables.get("SPACE_HOST"))
    return tuple(map(host_name, named))


def allowed_folders(variables: Mapping[str, str] = os.environ) -> tuple[Path, ...]:
    named = _listed(variables.get("TUNEPROOF_ALLOWED_PATHS"), os.pathsep)
    return tuple(Path(folder).expanduser().resolve() for folder in named)


def is_own_host(header: str, allowed: tuple[str, ...]) -> bool:
    """Another site can make its own name lead here, but no address, and no name that is not for sale."""
    name = host_name(header)
    try:
        return bool(ip_address(name))
    except ValueError:
        return name in ("localhost", "host.docker.internal", *allowed) or name.endswith(".localhost")


def is_from_other_site(headers: Mapping[str, str], method: str) -> bool:
    """Whether another site's page made a browser send this. Following a link here is no such thing."""
    if (origin := headers.get("origin")) is not None:
        own = {headers.get("host", "").lower(), headers.get("x-forwarded-host", "").lower()} - {""}
        return headers.get("sec-fetch-site") != "same-origin" and origin.lower().partition("://")[2] not in own
    is_navigation = method == "GET" and headers.get("sec-fetch-mode") == "navigate"
    return headers.get("sec-fetch-site") in ("cross-site", "same-site") and not is_navigation


@dataclass(frozen=True)
class Hosting:
    password: str | None = field(default=None, repr=False)  # None only where the page is this user's alone
    is_generated: bool = False
    hosts: tuple[str, ...] = ()
    root_path: str = ""
    is_demo: bool = False
    folders: tuple[Path, ...] = ()  # beside the workspace's models and data
    url_hosts: tuple[str, ...] = ()
    runs_code: bool = False
    is_space: bool = False
    is_zero_gpu: bool = False

    @property
    def is_hosted(self) -> bool:
        return self.password is not None

    @classmethod
    def of(cls, address: str, variables: Mapping[str, str] = os.environ) -> "Hosting":
        """A host name of its own means a proxy, and so other people, even on loopback."""
        hosts = allowed_hosts(variables)
        is_demo = variables.get("TUNEPROOF_DEMO") == "1"
        given = variables.get(PASSWORD)
        is_shared = bool(hosts) or is_demo or not ip_address(address).is_loopback
        return cls(
            password=given or (secrets.token_urlsafe(12) if is_shared else None),
            is_generated=is_shared and not given,
            hosts=hosts,
            root_path=("/" + variables.get("TUNEPROOF_ROOT_PATH", "").strip("/")).rstrip("/"),
            is_demo=is_demo,
            folders=allowed_folders(variables),
            url_hosts=tuple(map(host_name, _listed(variables.get("TUNEPROOF_ALLOWED_URLS")))),
            runs_code=variables.get("TUNEPROOF_ALLOW_CODE") == "1",
            is_space="SPACE_ID" in variables,
            is_zero_gpu=variables.get("SPACES_ZERO_GPU", "").lower() in ("1", "t", "true"),
        )

    def loses_files(self, folder: Path) -> bool:
        """In a container, only what is on a mounted volume outlives it."""
        in_container = self.is_space or (self.is_hosted and any(Path(each).exists() for each in _CONTAINER_SIGNS))
        return in_container and not any(each.is_mount() for each in (folder, *folder.parents[:-1]))


def settle_space(data: Path = Path("/data")) -> None:
    """A Space opens one port to its proxy, and mounts its lasting storage, if it has any, at /data."""
    if "SPACE_ID" in os.environ:
        os.environ.setdefault("GRADIO_SERVER_NAME", "0.0.0.0")
        if os.access(data, os.W_OK):
            os.environ.setdefault("TUNEPROOF_HOME", str(data / "workspace"))
            os.environ.setdefault("HF_HOME", str(data / "huggingface"))
