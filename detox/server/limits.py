"""The limits that Gradio does not keep: on a request's size, and on its queue in a burst."""

import asyncio
from typing import Any

import gradio as gr
from starlette.middleware.body_limit import RequestBodyLimitMiddleware
from starlette.types import ASGIApp, Receive, Scope, Send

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


def limit_queue(page: gr.Blocks, length: int) -> gr.Blocks:
    """Gradio counts its queue, awaits the validator and then joins, so a burst would all get in."""
    queue = page.queue(max_size=length)._queue
    push, door = queue.push, asyncio.Lock()

    async def push_in_turn(*args: Any, **kwargs: Any) -> Any:
        async with door:
            return await push(*args, **kwargs)

    queue.push = push_in_turn
    return page
