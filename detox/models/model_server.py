"""Requests to an OpenAI-compatible server, such as vLLM or llama-server."""

import os
import re
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import PurePosixPath
from typing import Any, NamedTuple
from urllib.parse import unquote, urldefrag, urlsplit

import openai

from detox.errors import InputError, ModelServerError, quoted
from detox.models.sampling import Sampling
from detox.prompts import Message, Prompt

SECONDS_TO_WAIT = 120
RETRIES = 2
_SURELY_FITS = 200  # Tokens, of which each has a byte or more.
_GREEDY = Sampling(top_k=1, temperature=0)
_CONTINUE = {"continue_final_message": True, "add_generation_prompt": False}
# The server applies the template, and would obey these if a user typed one.
_MARKER = re.compile(
    r"<[|｜][^<>\s]{1,40}[|｜]>|</?s>|<(start|end)_of_turn>|\[/?(INST|SYSTEM_PROMPT)\]"
)
_TOO_LONG = re.compile(r"context (size|length|window)|max_model_len", re.IGNORECASE)


class Completion(NamedTuple):
    """One choice of a server's reply."""

    text: str
    ended: bool
    tokens: int
    log_probability: float | None


class RequestRefused(ModelServerError):
    """The server understood the request, and will not take it as it is."""


class BrokenCharacter(ModelServerError):
    """llama-server fails a whole request if its model writes bytes that make no character."""


class ModelServer:
    """`address` is the server's base URL, with `#name` where it has several models."""

    def __init__(self, address: str, extra_options: Mapping[str, Any]) -> None:
        self._extra_options = extra_options
        base_url, wanted = urldefrag(address.strip())
        if "@" in (parts := urlsplit(base_url)).netloc or parts.query:
            raise InputError(
                "model's address must hold no key. Put that in DETOX_MODEL_KEY.", "model"
            )
        self._key = os.environ.get("DETOX_MODEL_KEY", "").strip()
        if not (self._key.isascii() and self._key.isprintable()):
            raise InputError("DETOX_MODEL_KEY holds a character that no key has.")
        # Given no key, the client would send the user's OPENAI_API_KEY to this server.
        self._client = openai.OpenAI(
            base_url=base_url,
            api_key=self._key or "none",
            timeout=SECONDS_TO_WAIT,
            max_retries=RETRIES,
        )
        self.address, self.id = base_url, self._choose(unquote(wanted))
        # llama-server names a model by its file, and the path is the host's own business.
        self.name = PurePosixPath(self.id).name if self.id.startswith("/") else self.id
        self.takes_n = True  # Until the server has refused or ignored it.
        self._repeats_message: bool | None = None
        self._probing = threading.Lock()
        self._prompt_tokens: dict[int, int] = {}  # The server's counts, by a short hash.

    def complete(
        self,
        prompt: Prompt,
        written: str,
        sampling: Sampling,
        max_tokens: int,
        seed: int = 0,
        n: int = 1,
        likelihoods: bool = False,
    ) -> list[Completion]:
        """Continuations of `written`, which follows a text or begins a reply. At most `n`."""
        echo = not isinstance(prompt, str) and self._repeats() and written
        choices = self._request(prompt, written, sampling, max_tokens, seed, n, likelihoods)
        return (
            [c._replace(text=_after(_defused(echo), c.text)) for c in choices] if echo else choices
        )

    def check_room(self, prompt: Prompt, new_tokens: int) -> None:
        """Only the server knows its context, so a long prompt is tried with filler after it."""
        texts = [prompt] if isinstance(prompt, str) else [message.content for message in prompt]
        if len("".join(texts).encode()) + new_tokens > _SURELY_FITS:
            with suppress(BrokenCharacter):
                self.complete(prompt, " a" * (new_tokens - 1), _GREEDY, 1)

    def prompt_tokens(self, prompt: Prompt) -> int:
        """Of a prompt that was just continued, or 0 if the server did not say."""
        return self._prompt_tokens.get(hash(prompt) % 2**16, 0)

    def _request(
        self,
        prompt: Prompt,
        written: str,
        sampling: Sampling,
        max_tokens: int,
        seed: int = 0,
        n: int = 1,
        likelihoods: bool = False,
    ) -> list[Completion]:
        options: dict[str, Any] = {
            "model": self.id,
            "max_tokens": max_tokens,
            "n": n,
            "seed": seed,
            "temperature": 0 if sampling.greedy else sampling.temperature,
            "top_p": sampling.top_p,
            "frequency_penalty": 0,
            "presence_penalty": 0,
            "extra_body": {**self._extra_options, "top_k": min(sampling.top_k, 2**31 - 1)},
        }
        with self._plain_errors():
            reply: Any
            if isinstance(prompt, str):
                options |= {"logprobs": 1} if likelihoods else {}
                reply = self._client.completions.create(prompt=prompt + written, **options)
                texts = [choice.text for choice in reply.choices]
            else:
                chat = (*prompt, Message(role="assistant", content=written)) if written else prompt
                messages: Any = [{"role": m.role, "content": _defused(m.content)} for m in chat]
                options["extra_body"] |= _CONTINUE if written else {}
                options |= {"logprobs": True, "top_logprobs": 1} if likelihoods else {}
                reply = self._client.chat.completions.create(messages=messages, **options)
                texts = [choice.message.content or "" for choice in reply.choices]
            # llama-server counts one choice only, so `usage` is trusted for one only.
            counted = reply.usage.completion_tokens if reply.usage and len(texts) == 1 else None
            if reply.usage and not written:
                self._prompt_tokens[hash(prompt) % 2**16] = reply.usage.prompt_tokens
            choices = zip(texts, reply.choices, strict=True)
            found = [_completion(text, choice, max_tokens, counted) for text, choice in choices]
        if not found:
            raise ModelServerError("The model server sent a reply with no text in it.")
        return found[:n]

    def _repeats(self) -> bool:
        """Whether a reply repeats the message that it continues. Found once, by trying."""
        with self._probing:
            if self._repeats_message is None:
                self._repeats_message = self._probe()
        return self._repeats_message

    def _probe(self) -> bool:
        question = (Message(role="user", content="Name the days of the week."),)
        answer = self._request(question, "", _GREEDY, 16)[0].text
        if "<|" in answer:  # llama-server wraps a model with no template in ChatML, unasked.
            raise InputError(
                f"prompt is a chat, but {quoted(self.name)} has no chat template.", "prompt"
            )
        words = re.findall(r"\s*\S+", answer)
        start = "".join(words[: (len(words) + 1) // 2]) or "The days"
        # A new answer would begin as the old one did, but one token is too few to repeat `start`.
        rest = self._request(question, start, _GREEDY, 1)[0].text
        if len(words) > 2 and rest.startswith(start):
            return True
        if rest.strip() and answer.startswith(start + rest):
            return False
        raise ModelServerError(
            "The model server starts a new answer when it is asked to continue one, so a chat "
            "cannot be steered on it. vLLM and llama-server can continue."
        )

    def _choose(self, wanted: str) -> str:
        with self._plain_errors():
            served = [model.id for model in self._client.models.list().data]
        if wanted in served or (not wanted and len(served) == 1):
            return wanted or served[0]
        listed = ", ".join(map(quoted, served[:20])) or "none"
        fault = f"has no model {quoted(wanted)}" if wanted else f"has {len(served)} models"
        raise InputError(
            f"model's server {fault}. End its address with #NAME, one of: {listed}.", "model"
        )

    @contextmanager
    def _plain_errors(self) -> Iterator[None]:
        try:
            yield
            return
        except InputError:
            raise
        except openai.APITimeoutError:
            problem = f"did not answer within {SECONDS_TO_WAIT} seconds."
        except openai.APIConnectionError:
            problem = "cannot be reached. Check that it is running."
        except (openai.AuthenticationError, openai.PermissionDeniedError):
            problem = "refused the key. Check DETOX_MODEL_KEY."
        except openai.RateLimitError:
            problem = "is taking too many requests (status 429). Try again in a while."
        except openai.NotFoundError:
            problem = "has no such route or model (status 404). Its address usually ends in /v1."
        except openai.APIStatusError as error:
            said = error.body.get("message", "") if isinstance(error.body, dict) else ""
            said = str(said).replace(self._key, "…") if self._key else str(said)
            if _TOO_LONG.search(said):
                raise _too_long() from None
            if said.startswith("Failed to parse input") and "\ufffd" in said:
                raise BrokenCharacter("The model server wrote text that it cannot send.") from None
            if error.status_code < 500:
                raise RequestRefused(
                    f"The model server refused the request: {quoted(said)}"
                ) from None
            problem = f"failed (status {error.status_code}). See its own log."
        except (openai.APIError, AttributeError, TypeError, ValueError):
            problem = "sent a reply that is not in OpenAI's format."
        raise ModelServerError(f"The model server {problem}")


def _completion(text: str, choice: Any, max_tokens: int, counted: int | None) -> Completion:
    # OpenAI's shape for completions, or its shape for chats, which llama-server uses for both.
    given = choice.logprobs.model_dump(warnings=False) if choice.logprobs else {}
    logs = given.get("token_logprobs") or [token["logprob"] for token in given.get("content") or ()]
    logs = [min(0.0, max(log, -1e4)) for log in logs if log is not None]
    ended = choice.finish_reason != "length"
    if not ended and counted is not None and counted < max_tokens:
        raise _too_long()  # llama-server stops at the end of its context, and calls that "length".
    tokens = min(counted or len(logs) or max_tokens, max_tokens) if ended else max_tokens
    return Completion(text, ended, tokens, sum(logs) / len(logs) if logs else None)


def _too_long() -> InputError:
    return InputError(
        "prompt plus new_tokens is past the model server's context. "
        "Shorten the prompt or lower new_tokens.",
        "prompt",
    )


def _defused(text: str) -> str:
    """A zero-width space makes a template's marker plain text."""
    return _MARKER.sub(lambda marker: f"{marker[0][0]}\u200b{marker[0][1:]}", text)


def _after(written: str, reply: str) -> str:
    """What a reply adds to the message that it repeats. A template may have trimmed that."""
    for form in (written, written.lstrip(), written.rstrip(), written.strip()):
        if reply.startswith(form):
            return reply[len(form) :]
    raise ModelServerError("The model server changed the reply that it was asked to continue.")
