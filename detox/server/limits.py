"""Limits on the size of a request, and reading its JSON within them."""

from contextlib import suppress
from typing import Any

from starlette.middleware.body_limit import RequestBodyLimitMiddleware
from starlette.requests import Request
from starlette.types import ASGIApp, Receive, Scope, Send

from detox.errors import InputError
from detox.runs import saved

# The largest saved run, with every character escaped once more.
MAX_REQUEST_BYTES = 2 * saved.MAX_BYTES


class RequestLimit:
    """Refuses an oversized request before it is read. Gradio limits only uploads."""

    def __init__(self, app: ASGIApp) -> None:
        self._unlimited = app
        self._limited = RequestBodyLimitMiddleware(app, MAX_REQUEST_BYTES)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        uploading = scope.get("path") == f"{scope.get('root_path', '')}/gradio_api/upload"
        await (self._unlimited if uploading else self._limited)(scope, receive, send)


async def json_object(request: Request) -> dict[str, Any]:
    """Another site's page cannot send this content type without the browser asking first."""
    if "application/json" in request.headers.get("content-type", "").lower():
        with suppress(ValueError, RecursionError):
            if isinstance(body := await request.json(), dict):
                return body
    raise InputError("The request must be a JSON object, sent as application/json.")
