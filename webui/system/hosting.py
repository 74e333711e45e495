"""How the page is hosted, from the environment: who can reach it, and what those who get in may point it at."""

import os
import secrets
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from ipaddress import ip_address
from pathlib import Path
from urllib.parse import urlsplit

PASSWORD = "TUNEPROOF_PASSWORD"
_CONTAINER_MARKERS = (Path("/.dockerenv"), Path("/run/.containerenv"))
_PASSWORD_BYTES = 12


def _listed(text: str | None, separator: str = ",") -> tuple[str, ...]:
    """Returns the entries of a variable that holds a list, without blank ones."""
    entries = [entry.strip() for entry in (text or "").split(separator)]
    return tuple(entry for entry in entries if entry)


def host_name(header: str) -> str:
    """Returns the host's name in a Host header or a URL, or "" if that is malformed."""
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
    """Tells whether a Host header means this server, as a guard against DNS rebinding.

    Another site can point its own domain at this machine. It can't do so with an IP address, or with a name that
    nobody can register.
    """
    name = host_name(header)
    try:
        ip_address(name)
    except ValueError:
        return name in ("localhost", "host.docker.internal", *allowed) or name.endswith(".localhost")
    return True


def is_from_other_site(headers: Mapping[str, str], method: str) -> bool:
    """Tells whether another site's page made a browser send this request. Following a link here does not count."""
    fetch_site = headers.get("sec-fetch-site")
    origin = headers.get("origin")
    if origin is not None:
        own_hosts = {headers.get("host", "").lower(), headers.get("x-forwarded-host", "").lower()} - {""}
        _scheme, _, origin_host = origin.lower().partition("://")
        return fetch_site != "same-origin" and origin_host not in own_hosts
    is_navigation = method == "GET" and headers.get("sec-fetch-mode") == "navigate"
    return fetch_site in ("cross-site", "same-site") and not is_navigation


@dataclass(frozen=True)
class Hosting:
    password: str | None = field(default=None, repr=False)  # None only where the page is this user's alone
    is_generated: bool = False  # the password is random, since none was given
    # Of a page that is this user's alone: what the machine's other accounts must log in with.
    local_password: str | None = field(default=None, repr=False)
    hosts: tuple[str, ...] = ()
    root_path: str = ""
    is_demo: bool = False
    folders: tuple[Path, ...] = ()  # that jobs may name, besides the workspace's models and data
    url_hosts: tuple[str, ...] = ()  # that jobs may name in a URL
    runs_code: bool = False
    is_space: bool = False
    is_zero_gpu: bool = False

    @property
    def is_hosted(self) -> bool:
        return self.password is not None

    @classmethod
    def of(cls, address: str, variables: Mapping[str, str] = os.environ) -> "Hosting":
        """Returns the hosting of a page that listens at this IP address."""
        hosts = allowed_hosts(variables)
        is_demo = variables.get("TUNEPROOF_DEMO") == "1"
        # A host name of its own means a proxy, and so other people, even on loopback.
        is_shared = bool(hosts) or is_demo or not ip_address(address).is_loopback
        password = variables.get(PASSWORD) or None
        is_generated = is_shared and password is None
        if is_generated:
            password = secrets.token_urlsafe(_PASSWORD_BYTES)
        root_path = variables.get("TUNEPROOF_ROOT_PATH", "").strip("/")
        return cls(
            password=password,
            is_generated=is_generated,
            local_password=None if password else secrets.token_urlsafe(_PASSWORD_BYTES),
            hosts=hosts,
            root_path=f"/{root_path}" if root_path else "",
            is_demo=is_demo,
            folders=allowed_folders(variables),
            url_hosts=tuple(map(host_name, _listed(variables.get("TUNEPROOF_ALLOWED_URLS")))),
            runs_code=variables.get("TUNEPROOF_ALLOW_CODE") == "1",
            is_space="SPACE_ID" in variables,
            is_zero_gpu=variables.get("SPACES_ZERO_GPU", "").lower() in ("1", "t", "true"),
        )

    def with_login(self) -> "Hosting":
        """Returns this hosting with the limits of a page that has a login."""
        return replace(self, password=self.password or secrets.token_urlsafe(_PASSWORD_BYTES))

    def loses_files(self, folder: Path) -> bool:
        """Tells whether the folder is lost with the container that it is in, since it is on no mounted volume."""
        in_container = self.is_space or (self.is_hosted and any(marker.exists() for marker in _CONTAINER_MARKERS))
        if not in_container:
            return False
        levels_below_root = (folder, *folder.parents[:-1])
        return not any(level.is_mount() for level in levels_below_root)


def apply_space_defaults(data: Path = Path("/data")) -> None:
    """Sets the defaults for a Hugging Face Space, if this is one.

    A Space opens one port to its proxy, and mounts its persistent storage, if it has any, at /data.
    """
    if "SPACE_ID" in os.environ:
        os.environ.setdefault("GRADIO_SERVER_NAME", "0.0.0.0")
        if os.access(data, os.W_OK):
            os.environ.setdefault("TUNEPROOF_HOME", str(data / "workspace"))
            os.environ.setdefault("HF_HOME", str(data / "huggingface"))
