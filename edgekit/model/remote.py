"""A model on an OpenAI-compatible server that the user has named."""

import os
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

from edgekit.system.config import API_KEY_VARIABLE
from edgekit.system.display import one_line, some_names
from edgekit.system.errors import EdgekitError, RefusedError

if TYPE_CHECKING:
    import httpx2

_SECONDS = 20


@dataclass(frozen=True)
class RemoteModel:
    url: str  # without a slash at its end
    name: str = ""
    context: int | None = None  # None if the server does not say
    supports_tools: bool = True
    can_reason: bool = True
    api_key: str = field(default="", repr=False)
    file_type: str = "remote"

    @property
    def host(self) -> str:
        return urlsplit(self.url).netloc

    @property
    def warning(self) -> str:
        how = "" if self.url.startswith("https:") else ", unencrypted"
        return f"Your code and messages leave this machine: they are sent to {self.url}{how}."

    def client_options(self) -> dict[str, Any]:
        """No proxy and no redirect: the code goes only where the user said."""
        headers = {"authorization": f"Bearer {self.api_key}"} if self.api_key else {}
        return {"headers": headers, "trust_env": False, "follow_redirects": False}

    def unreachable(self, error: Exception) -> EdgekitError:
        cause = self._shown(str(error) or type(error).__name__)
        return EdgekitError(f"The connection to {self.url} failed: {cause}. Check that its server is running.")

    def refusal(self, status: int | None, body: str) -> EdgekitError:
        if status in (401, 403):
            return RefusedError(f"{self.url} answered {status}: {self._shown(body)} Check {API_KEY_VARIABLE}.")
        return EdgekitError(f"{self.url} answered {status or 'with an error'}: {self._shown(body)}")

    def _shown(self, text: str) -> str:
        """Some servers repeat the key in their errors."""
        return one_line(text.replace(self.api_key, "[key]") if self.api_key else text)[:400]


def connect(base_url: str, name: str | None) -> RemoteModel:
    """Ask the server what it has. `name` may be left out if that is one model."""
    import httpx2  # slow to import

    server = RemoteModel(_checked_url(base_url), api_key=_api_key())
    try:
        with httpx2.Client(timeout=_SECONDS, **server.client_options()) as client:
            card = _choose(server, _listed(server, client.get(f"{server.url}/models")), name)
            # llama-server tells the rest at another address.
            is_llama = card.get("owned_by") == "llamacpp"
            properties = _object(client.get(f"{server.url.removesuffix('/v1')}/props")) if is_llama else {}
    except (httpx2.HTTPError, httpx2.InvalidURL, UnicodeError) as error:
        raise server.unreachable(error) from None
    sizes = [card.get("max_model_len"), card.get("context_length")]
    sizes.append(_part(properties, "default_generation_settings").get("n_ctx"))
    own, template = _part(card, "edgekit"), str(properties.get("chat_template", "think"))
    return replace(
        server,
        name=card["id"],
        context=next((size for size in sizes if isinstance(size, int) and size > 0), None),
        supports_tools=bool(own.get("tools", _part(properties, "chat_template_caps").get("supports_tool_calls", True))),
        can_reason=bool(own.get("reasoning", "think" in template)),
    )


def _checked_url(given: str) -> str:
    with suppress(ValueError):
        parts = urlsplit(given.strip())
        if "@" in parts.netloc or parts.query:
            raise RefusedError(f"--base-url takes no password and no query. Put a key in {API_KEY_VARIABLE}.")
        if parts.scheme in ("http", "https") and parts.hostname and parts.port != 0:
            return f"{parts.scheme}://{parts.netloc}{parts.path.rstrip('/') or '/v1'}"
    raise RefusedError("--base-url takes a server's URL, such as http://workstation:8080/v1.")


def _api_key() -> str:
    key = os.environ.get(API_KEY_VARIABLE, "").strip()
    if not (key.isascii() and key.isprintable()):
        raise RefusedError(f"{API_KEY_VARIABLE} has an accent or a line break, which no key has. Set it again.")
    return key


def _listed(server: RemoteModel, answer: "httpx2.Response") -> dict[str, Mapping[str, Any]]:
    if answer.status_code not in (200, 404):
        raise server.refusal(answer.status_code, answer.text)
    if not isinstance(cards := _object(answer).get("data"), list):
        raise RefusedError(f"{server.url}/models lists no models. Check --base-url, which usually ends in /v1.")
    return {card["id"]: card for card in cards if isinstance(card, dict) and isinstance(card.get("id"), str)}


def _choose(server: RemoteModel, cards: Mapping[str, Mapping[str, Any]], name: str | None) -> Mapping[str, Any]:
    wanted = [card for own, card in cards.items() if name is None or own.lower() == name.lower()]
    if len(wanted) != 1:
        raise RefusedError(f"Name one of the models at {server.url}. It has: {some_names(list(cards)) or 'none'}.")
    return wanted[0]


def _object(answer: "httpx2.Response") -> Mapping[str, Any]:
    with suppress(ValueError, RecursionError):
        return _part({"body": answer.json()}, "body")
    return {}


def _part(value: Mapping[str, Any], key: str) -> Mapping[str, Any]:
    return part if isinstance(part := value.get(key), dict) else {}
