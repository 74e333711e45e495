"""Whether a connection over loopback comes from the account that runs this process."""

import os
import socket
import sys
from contextlib import suppress
from ipaddress import ip_address
from pathlib import Path

import psutil

Address = tuple[str, int]

_TABLES = (Path("/proc/net/tcp"), Path("/proc/net/tcp6"))
_ESTABLISHED = "01"  # a socket that has been closed is listed as root's


def is_own_account(client: Address, server: Address) -> bool:
    """Root counts as this account, since it can read all its files anyway. WSL's relay from Windows runs as root."""
    if not _TABLES[0].exists():
        return _is_held_by_own_process(client, server)
    return _owner_in_linux(client, server) in (os.getuid(), 0)


def _as_listed(address: Address) -> set[str]:
    """Returns an address as Linux's tables write it. A socket for IPv6 may also be connected to one of IPv4."""
    host, port = address
    packed = ip_address(host).packed
    forms = [packed, socket.inet_pton(socket.AF_INET6, f"::ffff:{host}")] if "." in host else [packed]
    listed = set()
    for form in forms:
        words = (int.from_bytes(form[start : start + 4], sys.byteorder) for start in range(0, len(form), 4))
        listed.add("".join(f"{word:08X}" for word in words) + f":{port:04X}")
    return listed


def _owner_in_linux(client: Address, server: Address) -> int | None:
    """psutil has no owner for the sockets of another account, nor for those of this one's SSH tunnels."""
    clients, servers = _as_listed(client), _as_listed(server)
    for table in filter(Path.exists, _TABLES):
        with table.open() as lines:
            for line in lines:
                _number, local, remote, state, _queues, _timer, _retries, owner, *_ = line.split()
                if local in clients and remote in servers and state == _ESTABLISHED:
                    return int(owner)
    return None


def _is_held_by_own_process(client: Address, server: Address) -> bool:
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            if process.uids().real != os.getuid():
                continue
            if any((held.laddr, held.raddr) == (client, server) for held in process.net_connections("tcp")):
                return True
    return False
