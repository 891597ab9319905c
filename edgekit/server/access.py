"""Who may use the server. A web page must not, though it runs on the same machine."""

import hmac
import ipaddress
import socket
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from urllib.parse import urlsplit

from edgekit.server.errors import ApiError
from edgekit.system.errors import RefusedError, cause_of


@dataclass(frozen=True)
class Access:
    host: str = "127.0.0.1"
    api_key: str | None = None
    allowed_hosts: tuple[str, ...] = ()

    def check_sender(self, headers: Mapping[str, str]) -> None:
        host, origin = headers.get("host", ""), headers.get("origin")
        if not self._is_ours(_host_name(host)):
            raise ApiError(403, "The Host header names another server. Use the URL that was printed, or --allow-host.")
        if origin is not None and origin.lower() != f"http://{host}".lower():
            raise ApiError(403, "Requests from web pages are refused. Use a client that sends no Origin header.")

    def check_key(self, headers: Mapping[str, str]) -> None:
        given = headers.get("authorization", "").partition(" ")[2].strip(), headers.get("x-api-key", "")
        if self.api_key and not any(hmac.compare_digest(key.encode(), self.api_key.encode()) for key in given):
            raise ApiError(401, "The API key is missing or wrong. Send the server's own.", "invalid_api_key")

    def _is_ours(self, name: str) -> bool:
        """A page can point a name of its own at this machine (DNS rebinding), but not an address."""
        with suppress(ValueError):
            return ipaddress.ip_address(name).is_loopback or bool(self.api_key)
        own = [socket.gethostname(), f"{socket.gethostname()}.local"] if self.api_key else []
        return name in (one.lower() for one in ("localhost", self.host, *own, *self.allowed_hosts))


def listen(access: Access, port: int) -> socket.socket:
    """Take the port before the slow load. Connections wait until the model is ready."""
    if access.api_key is not None and not (access.api_key.isascii() and access.api_key.split() == [access.api_key]):
        raise RefusedError("The API key is empty, or has spaces or accents. Use ASCII letters, digits and signs.")
    try:
        (family, *_, address), *_ = sorted(socket.getaddrinfo(access.host, port, type=socket.SOCK_STREAM))
        if not (access.api_key or ipaddress.ip_address(address[0]).is_loopback):
            raise RefusedError(f"Other machines can reach {access.host}, so it needs a key. Set EDGEKIT_API_KEY.")
        return socket.create_server(address, family=family, backlog=256)
    except (OSError, UnicodeError) as error:
        cause = cause_of(error).partition(" (while")[0]
        raise RefusedError(f"Cannot listen on {access.host}:{port}: {cause}. Give another --host or --port.") from None


def url_of(listener: socket.socket) -> str:
    address, port, *_ = listener.getsockname()
    if ipaddress.ip_address(address).is_unspecified:
        address = socket.gethostname()
    return f"http://[{address}]:{port}" if ":" in address else f"http://{address}:{port}"


def _host_name(header: str) -> str:
    with suppress(ValueError):
        return urlsplit(f"//{header}").hostname or ""
    return ""
