"""Refusing an oversized request before it is read. Gradio limits only uploads."""

from starlette.middleware.body_limit import RequestBodyLimitMiddleware
from starlette.types import ASGIApp, Receive, Scope, Send

from detox import saved

# The largest saved run, with every character escaped once more.
MAX_REQUEST_BYTES = 2 * saved.MAX_BYTES


class RequestLimit:
    def __init__(self, app: ASGIApp) -> None:
        self._unlimited = app
        self._limited = RequestBodyLimitMiddleware(app, MAX_REQUEST_BYTES)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        uploading = scope.get("path") == f"{scope.get('root_path', '')}/gradio_api/upload"
        await (self._unlimited if uploading else self._limited)(scope, receive, send)
