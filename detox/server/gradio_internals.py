"""All that leans on parts of Gradio outside its documented interface.

`requirements-sdk.txt` pins the version that this is tested with.
"""

from collections import Counter
from collections.abc import Callable
from inspect import signature
from typing import Any
from urllib.parse import parse_qs

import gradio as gr
from gradio.context import LocalContext
from starlette.requests import Request
from starlette.types import ASGIApp, Message, Receive, Scope, Send

# How many event streams are open, by a client's session or by the id of its one event.
_open_streams: Counter[str] = Counter()


def add_api(page: gr.Blocks, route: Callable[..., Any], validator: Callable[..., Any]) -> None:
    """Unlike every other event, `gr.api` takes no validator as an argument."""
    added = gr.api(route, api_name=route.__name__, concurrency_limit=None)
    page.fns[added["id"]].validator = validator
    preprocess, defaults = (
        page.preprocess_data,
        [p.default for p in signature(route).parameters.values()],
    )

    # A caller that lists values by position may date from before the last ones were added.
    async def padded(block_fn: Any, inputs: list[Any], *others: Any, **options: Any) -> Any:
        if block_fn.inputs == page.fns[added["id"]].inputs and inputs:
            inputs += defaults[len(inputs) :]
        return await preprocess(block_fn, inputs, *others, **options)

    page.preprocess_data = padded


def stream_check() -> Callable[[], bool]:
    """From inside an event: a function that tells whether its client is listening."""
    request = LocalContext.request.get(None)
    keys = (request and request.session_hash, LocalContext.event_id.get(None))
    return lambda: any(_open_streams[key] for key in keys if key)


def attribute_gpu_time_to(request: Request) -> None:
    """ZeroGPU finds whose quota to charge in Gradio's own record of the request."""
    LocalContext.request.set(gr.Request(request))


async def is_logged_in(request: Request) -> bool:
    return await request.app.is_authenticated(request)


class GradioMiddleware:
    """Notes which event streams are open, and lets the login work inside another site's frame."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        path, key = scope.get("path", ""), ""
        if path.endswith("/gradio_api/queue/data"):
            key = parse_qs(scope["query_string"].decode("latin-1")).get("session_hash", [""])[-1]
        elif "/gradio_api/call/" in path and scope.get("method") == "GET":
            key = path.rpartition("/")[2]

        async def send_partitioned(message: Message) -> None:
            if message["type"] == "http.response.start":
                message["headers"] = [_partitioned(*header) for header in message["headers"]]
            await send(message)

        _open_streams[key] += 1
        try:
            await self._app(scope, receive, send_partitioned)
        finally:
            _open_streams[key] -= 1
            if not _open_streams[key]:
                del _open_streams[key]


def _partitioned(name: bytes, value: bytes) -> tuple[bytes, bytes]:
    """A browser that blocks third-party cookies still keeps one tied to the framing site."""
    is_cross_site = name == b"set-cookie" and b"samesite=none" in value.lower()
    return name, value + b"; Partitioned" * is_cross_site
