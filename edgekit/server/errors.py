"""Failures, in the shape that each API gives them."""

from typing import Any

from edgekit.ops.serve import ContextFullError
from edgekit.system.errors import EdgekitError, RefusedError

Json = dict[str, Any]

_TYPES = {
    401: "authentication_error",
    403: "permission_error",
    404: "not_found_error",
    413: "request_too_large",
    429: "rate_limit_error",
}
_OVERFLOW = "context_length_exceeded"


class ApiError(Exception):
    def __init__(self, status: int, message: str, code: str | None = None, **figures: int) -> None:
        super().__init__(message)
        self.status, self.code, self._figures = status, code, figures

    def for_openai(self) -> Json:
        return {"error": self._fields("server_error") | {"param": None}}

    def for_anthropic(self) -> Json:
        fields = self._fields("api_error")
        if self.code == _OVERFLOW:  # the words that its clients look for
            fields["message"] = "prompt is too long: {prompt_tokens} tokens > {context} maximum. {0}".format(
                self, **self._figures
            )
        return {"type": "error", "error": fields}

    def _fields(self, our_fault: str) -> Json:
        kind = our_fault if self.status >= 500 else _TYPES.get(self.status, "invalid_request_error")
        return {"message": str(self), "type": kind, "code": self.code, **self._figures}


def as_api_error(error: Exception) -> ApiError:
    match error:
        case ApiError():
            return error
        case ContextFullError():
            message = (
                f"This model's maximum context length is {error.context} tokens. However, your messages resulted in "
                f"{error.needed} tokens. Shorten them, or start the server with a larger --ctx."
            )
            return ApiError(400, message, _OVERFLOW, prompt_tokens=error.needed, context=error.context)
        case EdgekitError():
            return ApiError(400 if isinstance(error, RefusedError) else 500, str(error))
    return ApiError(500, f"edgekit failed unexpectedly ({type(error).__name__}: {error}). Try again.")
