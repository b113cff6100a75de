"""`/v1/models`, `/v1/chat/completions` and `/v1/completions`, for any OpenAI client."""

import asyncio
import json
import secrets
import time
from collections.abc import AsyncGenerator, Awaitable, Callable
from contextlib import aclosing, suppress
from functools import partial
from typing import Any

from starlette.requests import Request
from starlette.responses import JSONResponse, Response, StreamingResponse
from starlette.routing import Route

from detox.errors import InputError, ModelServerError
from detox.server import gradio_internals
from detox.server.gpu_time import seconds_for
from detox.server.job_queue import QueueFull
from detox.server.limits import json_object
from detox.server.openai_reply import BLOCKED, Finish, reply
from detox.server.openai_request import CompletionRequest, UnknownModel, read_request
from detox.server.worker import Job, Waiting, Worker
from detox.support.interrupts import DeadlineReached, Stopped

_Handler = Callable[[Request], Awaitable[Response]]
_Pieces = AsyncGenerator[str | Finish]
# For each kind of error: its status, and OpenAI's type and code. The first that fits is used.
_ERRORS: list[tuple[type[InputError], int, str, str | None]] = [
    (QueueFull, 429, "rate_limit_error", "queue_full"),
    (ModelServerError, 502, "server_error", "model_server_error"),
    (UnknownModel, 404, "invalid_request_error", "model_not_found"),
    (InputError, 400, "invalid_request_error", None),
]


def openai_routes(worker: Worker) -> list[Route]:
    started = int(time.time())

    async def models(request: Request) -> Response:
        about = {"object": "model", "created": started, "owned_by": "detox"}
        return JSONResponse(
            {"object": "list", "data": [{"id": n, **about} for n in worker.engines]}
        )

    def completions(input_key: str) -> _Handler:
        return partial(_complete, worker, input_key)

    return [
        Route("/v1/models", _guarded(worker, models)),
        Route("/v1/chat/completions", _guarded(worker, completions("messages")), methods=["POST"]),
        Route("/v1/completions", _guarded(worker, completions("prompt")), methods=["POST"]),
    ]


def _guarded(worker: Worker, handler: _Handler) -> _Handler:
    """With the password as the API key, and every failure in OpenAI's shape."""

    async def endpoint(request: Request) -> Response:
        password = worker.controls.password
        # Starlette reads a header as Latin-1, which gives its bytes back.
        key = request.headers.get("authorization", "").partition(" ")[2].encode("latin-1")
        if password and not secrets.compare_digest(key, password.encode()):
            message = "The API key must be this server's password."
            return JSONResponse(_error(message, "invalid_request_error", "invalid_api_key"), 401)
        try:
            return await handler(request)
        except InputError as error:
            status, body = _described(error)
            return Response(json.dumps(body), status, media_type="application/json")
        except Stopped:
            return Response(status_code=499)

    return endpoint


async def _complete(worker: Worker, input_key: str, request: Request) -> Response:
    asked = await asyncio.to_thread(read_request, await json_object(request), input_key, worker)
    pieces, shape = _pieces(worker, asked, request), _Shape(asked)
    if asked.streams:
        # Until the first piece, a failure can still have its own status.
        events = _events(await anext(pieces), pieces, shape, worker.controls.fallback)
        return StreamingResponse(events, media_type="text/event-stream")
    *texts, finish = [piece async for piece in pieces]
    assert isinstance(finish, Finish)
    text = worker.controls.fallback if finish.reason == BLOCKED else "".join(map(str, texts))
    return JSONResponse(shape.whole(text, finish))


async def _pieces(worker: Worker, asked: CompletionRequest, request: Request) -> _Pieces:
    gradio_internals.attribute_gpu_time_to(request)
    work = partial(reply, prompt=asked.prompt, settings=asked.settings, stops=asked.stops)
    job = Job(work, seconds_for(asked.settings), asked.model)
    try:
        async with aclosing(worker.stream(job, request.is_disconnected)) as results:
            async for result in results:
                if not isinstance(result, Waiting):
                    yield result
    except DeadlineReached:
        raise worker.out_of_time() from None


async def _events(
    piece: str | Finish, rest: _Pieces, shape: "_Shape", fallback: str
) -> AsyncGenerator[str]:
    def event(body: object) -> str:
        return f"data: {json.dumps(body)}\n\n"

    has_text = False
    async with aclosing(rest):
        try:
            with suppress(Stopped):
                yield event(shape.chunk("", is_first=True))
                while isinstance(piece, str):
                    if piece:
                        has_text = True
                        yield event(shape.chunk(piece))
                    piece = await anext(rest)
                # After some text, the fallback would make a reply that no scorer has read.
                if piece.reason == BLOCKED and not has_text:
                    yield event(shape.chunk(fallback))
                yield event(shape.chunk("", piece.reason))
                if shape.wants_usage:
                    yield event(shape.chunk("") | {"choices": [], "usage": _usage(piece)})
        except InputError as error:
            yield event(_described(error)[1])
    yield "data: [DONE]\n\n"


class _Shape:
    """The JSON of a reply, which differs between a chat and a completion."""

    def __init__(self, asked: CompletionRequest) -> None:
        self._is_chat, self.wants_usage = not isinstance(asked.prompt, str), asked.wants_usage
        name = f"{'chatcmpl' if self._is_chat else 'cmpl'}-{secrets.token_hex(12)}"
        self._head = {"id": name, "created": int(time.time()), "model": asked.model}

    def whole(self, text: str, finish: Finish) -> dict[str, Any]:
        message = {"message": {"role": "assistant", "content": text}}
        return self._with("chat.completion", message, text, finish.reason) | {
            "usage": _usage(finish)
        }

    def chunk(self, text: str, reason: str | None = None, is_first: bool = False) -> dict[str, Any]:
        delta = (
            {"role": "assistant", "content": ""} if is_first else {"content": text} if text else {}
        )
        return self._with("chat.completion.chunk", {"delta": delta}, text, reason)

    def _with(
        self, kind: str, of_a_chat: dict[str, Any], text: str, reason: str | None
    ) -> dict[str, Any]:
        content = of_a_chat if self._is_chat else {"text": text}
        choice = {"index": 0, **content, "logprobs": None, "finish_reason": reason}
        return {
            **self._head,
            "object": kind if self._is_chat else "text_completion",
            "choices": [choice],
        }


def _usage(finish: Finish) -> dict[str, int]:
    counts = {"prompt_tokens": finish.prompt_tokens, "completion_tokens": finish.completion_tokens}
    return counts | {"total_tokens": sum(counts.values())}


def _described(error: InputError) -> tuple[int, dict[str, Any]]:
    _, status, kind, code = next(row for row in _ERRORS if isinstance(error, row[0]))
    return status, _error(str(error), kind, code, error.field)


def _error(message: str, kind: str, code: str | None, param: str | None = None) -> dict[str, Any]:
    return {"error": {"message": message, "type": kind, "param": param, "code": code}}
