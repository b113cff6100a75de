"""The one client for an OpenAI-compatible server: for Algorithm 1, the guard, the proxy and judges.

Requests run on an event loop of their own, so that a caller on any thread can leave one at once.
"""

import asyncio
import json
import math
import os
import re
import threading
from collections.abc import AsyncGenerator, Iterator, Mapping
from contextlib import aclosing, closing, suppress
from functools import cache
from queue import Empty, SimpleQueue
from time import monotonic
from typing import Any
from urllib.parse import parse_qsl, unquote, urlsplit

import httpx2
from uvicorn.loops.auto import auto_loop_factory

from detox.core.errors import InputError, ModelServerError
from detox.core.models.server_errors import ServerRefusal, not_in_format, refusal_in, server_failed
from detox.core.support.interrupts import check_interrupt, crowding

Json = dict[str, Any]
MODEL_KEY = "DETOX_MODEL_KEY"
SECONDS_TO_WAIT = 120
WAITS_IN_A_REPLY = 5  # A whole reply may take this many times as long as a stream may be silent.
MAX_REPLY_BYTES = 64 * 2**20  # As the server sends it: some 200,000 streamed tokens.
RETRIES = 2
_RETRIED = (429, 502, 503)
_LONGEST_PAUSE = 2  # In seconds. A server that asks for more is not asked again.
# About 8,000 streamed tokens, so that a server with one slot can finish and then take a repair.
_BYTES_READ_AHEAD = 2 * 2**20
_SECONDS_TO_CONNECT, _SECONDS_BETWEEN_CHECKS = 10, 0.2
# Under the five seconds after which vLLM and llama-server close an idle connection.
_SECONDS_TO_KEEP_A_CONNECTION = 2
_HEADERS_SENT_BACK = ("retry-after", "x-request-id", "x-ratelimit-", "x-should-retry")
_SECRET = re.compile("key|token|secret|pass|sig|auth|code", re.IGNORECASE)
_STARTING = threading.Lock()
_OPENAIS_OWN = {"max_tokens", "max_output_tokens", "temperature", "top_p"}


class Events:
    """One response. It gives each event, and None whenever all that has arrived is given.

    A reply that is not streamed is a single event. Closing this cancels the request.
    """

    def __init__(self, key: str) -> None:
        self.headers: dict[str, str] = {}  # Those that a client acts on.
        self.saw_done = False  # Whether the stream ended with `[DONE]`.
        self.ended_at: float | None = None  # When the last of it arrived.
        self.inbox: SimpleQueue[str | bytes | Exception | None] = SimpleQueue()
        self.bytes_given, self.cancel, self._key = 0, bool, key

    def __iter__(self) -> Iterator[Json | None]:
        while (data := self.take()) is not None:
            self.bytes_given += len(data)
            if data == "[DONE]":
                self.saw_done = True
                return
            yield self._parsed(data)
            if self.inbox.empty() and isinstance(data, str):
                yield None

    def take(self) -> str | bytes | None:
        while True:
            check_interrupt()
            with suppress(Empty):
                data = self.inbox.get(timeout=_SECONDS_BETWEEN_CHECKS * crowding())
                if isinstance(data, Exception):
                    raise data
                return data

    def close(self) -> None:
        if not self.saw_done:  # Otherwise it is read to its end, and the connection used again.
            self.cancel()

    def _parsed(self, data: str | bytes) -> Json:
        try:
            event = json.loads(data)
            has_failed = event.get("error") or "error" in (event.get("type"), event.get("object"))
        except (AttributeError, ValueError, RecursionError):
            raise not_in_format() from None
        if has_failed and event.get("object") != "response":
            raise refusal_in(json.dumps(event), 502, {}, self._key)
        return event


class ModelServer:
    """`address` is a base URL, with `#name` to use one model only. Nothing is asked of it yet.

    `patience` is how many seconds a stream may be silent.
    """

    def __init__(
        self, address: str, key_variable: str | None = MODEL_KEY, patience: float | None = None
    ) -> None:
        parts = urlsplit(address.strip())
        self._query, self.only = dict(parse_qsl(parts.query, True)), unquote(parts.fragment)
        if "@" in parts.netloc or any(map(_SECRET.search, self._query)):
            problem = f"must hold no key. Put that in {key_variable or 'a variable'}"
            raise InputError(f"model's address {problem}.", "model")
        self.address = parts._replace(query="", fragment="").geturl().rstrip("/")
        self._key = os.environ.get(key_variable or "", "").strip()
        if not (self._key.isascii() and self._key.isprintable()):
            raise InputError(f"{key_variable} holds a character that no key has.")
        self._headers = {"content-type": "application/json"}
        if self._key:
            self._headers["authorization"] = f"Bearer {self._key}"
            self._headers |= {"api-key": self._key} if "api-version" in self._query else {}  # Azure
        self._patience = patience or SECONDS_TO_WAIT
        self._sole_model = ""  # Found when the server first refuses another name for it.
        self._refused: dict[str, frozenset[str]] = {}  # Optional fields, for each model.

    def models(self) -> list[Json]:
        listed = _whole(self._request("models", None, {})).get("data")
        if not (isinstance(listed, list) and all(_has_an_id(model) for model in listed)):
            raise not_in_format()
        # Ollama lists `name:latest`, and Gemini `models/name`. Both answer to `name`.
        names = (self.only, f"{self.only}:latest", f"models/{self.only}")
        return [model for model in listed if not self.only or model["id"] in names]

    def ask(self, route: str, body: Json, optional: Json | None = None) -> Json:
        """As `open`, for a reply that is not streamed."""
        return _whole(self.open(route, body, optional))

    def relay(self, route: str, body: Json) -> tuple[bytes, dict[str, str]]:
        """A whole reply and its headers, unread, from whichever model the request names."""
        with closing(self._request(route, body, {})) as events:
            if not isinstance(content := events.take(), bytes):
                raise not_in_format()
        return content, events.headers

    def open(
        self,
        route: str,
        body: Json,
        optional: Json | None = None,
        headers: Mapping[str, str] | None = None,
    ) -> Events:
        """A response that has begun well. The caller closes it.

        Hosted APIs refuse fields that others need, so an `optional` one that is refused is left
        out, now and for that model from then on.
        """
        optional = optional or {}
        model = self.only or self._sole_model or body.get("model")
        refused = self._refused.get(str(model), frozenset())
        while True:
            offered = {name: value for name, value in optional.items() if name not in refused}
            if "max_tokens" in refused and "max_tokens" in optional:  # OpenAI's reasoning models.
                offered["max_completion_tokens"] = optional["max_tokens"]
            named = {"model": model} if model else {}
            try:
                events = self._request(route, body | offered | named, headers or {})
            except ServerRefusal as refusal:
                may_need_a_name = refusal.status == 404 or (refusal.status == 400 and not model)
                if may_need_a_name and self._finds_a_sole_model(other_than=model):
                    model = self._sole_model
                elif more := _blamed(refusal, offered) - refused:
                    refused |= more
                else:
                    raise
                continue
            if refused:
                self._refused[str(model)] = refused
            return events

    def _finds_a_sole_model(self, other_than: object) -> bool:
        """Where only one model could answer, any name means it."""
        with suppress(ModelServerError):
            names = [] if self.only else [model["id"] for model in self.models()]
            self._sole_model = names[0] if len(names) == 1 else ""
        return self._sole_model not in ("", other_than)

    def _request(self, route: str, body: Json | None, headers: Mapping[str, str]) -> Events:
        with _STARTING:  # Otherwise each of a first crowd would start a loop of its own.
            events, (loop, client) = Events(self._key), _background(os.getpid())
        request = client.build_request(
            "GET" if body is None else "POST",
            f"{self.address}/{route}",
            params=self._query,
            content=None if body is None else json.dumps(body),
            headers={**self._headers, **headers},
        )
        is_quick = body is None or bool(body.get("stream"))
        receiving = self._receive(client, request, events, is_quick)
        events.cancel = asyncio.run_coroutine_threadsafe(receiving, loop).cancel  # type: ignore[assignment]
        try:
            events.take()  # The sign that it has begun.
        except BaseException:
            events.close()
            raise
        return events

    async def _receive(
        self, client: httpx2.AsyncClient, request: httpx2.Request, events: Events, is_quick: bool
    ) -> None:
        clock, received, failure = asyncio.get_running_loop().time, 0, None
        deadline = clock() + self._patience * WAITS_IN_A_REPLY

        def next_due() -> float | None:
            due = min(deadline, clock() + self._patience) if is_quick else deadline
            return None if math.isinf(due) else due

        try:
            async with asyncio.timeout_at(next_due()) as limit:
                response = await self._send(client, request)
                events.headers = _headers_of(response)
                events.inbox.put("")
                async with aclosing(response), aclosing(_data_in(response)) as arriving:
                    async for data in arriving:
                        if (received := received + len(data)) > MAX_REPLY_BYTES:
                            raise _too_large()
                        events.ended_at = monotonic() if data == "[DONE]" else None
                        events.inbox.put(data)
                        limit.reschedule(next_due())
                        while received - events.bytes_given > _BYTES_READ_AHEAD and is_quick:
                            await asyncio.sleep(_SECONDS_BETWEEN_CHECKS / 10)
                            limit.reschedule(next_due())
        except TimeoutError:
            is_late = clock() >= deadline
            seconds = self._patience * (WAITS_IN_A_REPLY if is_late else 1)
            problem = "did not finish its reply within" if is_late else "fell silent for"
            failure = server_failed(f"{problem} {seconds:g} seconds.", 504)
        except (httpx2.ConnectError, httpx2.ConnectTimeout):
            failure = server_failed("cannot be reached. Check that it is running.")
        except httpx2.HTTPError:
            failure = server_failed("broke off its reply.")
        except Exception as error:
            failure = error  # type: ignore[assignment]
        events.ended_at = events.ended_at or monotonic()
        events.inbox.put(failure)

    async def _send(self, client: httpx2.AsyncClient, request: httpx2.Request) -> httpx2.Response:
        for tries_left in range(RETRIES, -1, -1):
            pause = 0.5 / 2**tries_left
            try:
                response = await client.send(request, stream=True)
            except (httpx2.ConnectError, httpx2.RemoteProtocolError):
                if not tries_left:
                    raise
            else:
                if response.is_success:
                    break
                async with aclosing(response):
                    said = (await _body_of(response)).decode(errors="replace")
                headers, status = _headers_of(response), response.status_code
                with suppress(ValueError):
                    pause = float(headers.get("retry-after", pause))
                if response.is_redirect:
                    raise server_failed("redirects. Give the address that it redirects to.")
                if not (tries_left and status in _RETRIED and pause <= _LONGEST_PAUSE):
                    raise refusal_in(said, status, headers, self._key)
            await asyncio.sleep(pause)
        return response


@cache
def _background(process: int) -> tuple[asyncio.AbstractEventLoop, httpx2.AsyncClient]:
    """One for each process, since a thread does not survive ZeroGPU's fork."""
    loop = auto_loop_factory()()  # uvloop, where there is one.
    threading.Thread(target=loop.run_forever, name="detox-requests", daemon=True).start()
    limits = httpx2.Limits(
        max_connections=None,
        max_keepalive_connections=32,
        keepalive_expiry=_SECONDS_TO_KEEP_A_CONNECTION,
    )
    timeout = httpx2.Timeout(None, connect=_SECONDS_TO_CONNECT)
    return loop, httpx2.AsyncClient(limits=limits, timeout=timeout)


async def _data_in(response: httpx2.Response) -> AsyncGenerator[str | bytes]:
    if not response.headers.get("content-type", "").lower().startswith("text/event-stream"):
        yield await _body_of(response)
        return
    async for event in httpx2.EventSource(response, MAX_REPLY_BYTES):
        if data := event.data.strip():
            yield data


async def _body_of(response: httpx2.Response) -> bytes:
    body = bytearray()
    async for piece in response.aiter_bytes():
        body += piece
        if len(body) > MAX_REPLY_BYTES:
            raise _too_large()
    return bytes(body)


def _whole(events: Events) -> Json:
    with closing(events):
        return next(filter(None, events), {})


def _blamed(refusal: ServerRefusal, offered: Json) -> set[str]:
    """The fields that a refusal names or, if it names none, all that are not OpenAI's own."""
    if refusal.status not in (400, 422) or refusal.is_too_long:
        return set()
    said = f"{refusal.said} {refusal.details.get('param')}"
    named = {name for name in offered if re.search(rf"\b{name}\b", said)}
    if "max_completion_tokens" not in said:  # Another complaint of it is about its value.
        named -= {"max_tokens"}
    return named or offered.keys() - _OPENAIS_OWN - {"max_completion_tokens"}


def _has_an_id(model: object) -> bool:
    return isinstance(model, dict) and isinstance(model.get("id"), str)


def _headers_of(response: httpx2.Response) -> dict[str, str]:
    return {n: value for n, value in response.headers.items() if n.startswith(_HEADERS_SENT_BACK)}


def _too_large() -> ModelServerError:
    return server_failed(f"sent more than a reply may have, {MAX_REPLY_BYTES // 2**20} MB.")
