"""Every way in which a request or a command fails."""

import math
from typing import Any

_TYPES = {
    401: "authentication_error",
    403: "permission_error",
    404: "not_found_error",
    413: "request_too_large",
    429: "rate_limit_error",
    503: "overloaded_error",
}


class SetupError(Exception):
    """Something that the operator must mend. Shown as one message, with no traceback."""


class ApiError(Exception):
    """A failure that the caller is told about. The message holds no key and no prompt."""

    def __init__(
        self,
        status: int,
        message: str,
        code: str | None = None,
        param: str | None = None,
        details: Any = None,
        headers: dict[str, str] | None = None,
    ) -> None:
        super().__init__(status, message, code, param, details, headers)
        self.status = status
        self.message = message
        self.code = code
        self.param = param
        self.details = details
        self.headers = headers or {}

    def __str__(self) -> str:
        return self.message

    @property
    def type(self) -> str:
        fallback = "api_error" if self.status >= 500 else "invalid_request_error"
        return _TYPES.get(self.status, fallback)

    def body(self) -> dict[str, Any]:
        body = {"type": self.type, "message": self.message, "param": self.param, "code": self.code}
        return body if self.details is None else body | {"details": self.details}


NO_RETRY = {"x-should-retry": "false"}


def retry_after(seconds: float) -> dict[str, str]:
    return {"retry-after": str(min(60, max(1, math.ceil(seconds))))}


def invalid(message: str, param: str | None = None) -> ApiError:
    return ApiError(400, message, param=param)


def mistyped(detail: str, param: str | None = None) -> ApiError:
    message = f"Failed to deserialize the JSON body into the target type: {detail}"
    return ApiError(422, message, param=param)


def too_large(what: str, limit: str) -> ApiError:
    return ApiError(413, f"{what} (the limit `{limit}`)", code="limit_exceeded")


def too_long(tokens: int, maximum: int) -> ApiError:
    message = f"prompt is too long: {tokens} tokens > {maximum} maximum"
    return ApiError(400, message, code="context_length_exceeded")


def no_search(param: str) -> ApiError:
    return invalid("Web search is off: the server has no provider under [search]", param)


def overloaded(message: str, seconds: float = 1) -> ApiError:
    return ApiError(503, message, headers=retry_after(seconds))
