"""Reading a request in OpenAI's format. What cannot be honoured is refused by name."""

from dataclasses import dataclass
from typing import Any

from detox.engine import Engine
from detox.errors import InputError, quoted
from detox.models.language_model import LanguageModel
from detox.prompts import Prompt, check_prompt
from detox.server.worker import Worker
from detox.settings import MAX_SEED, Settings

_DEFAULT_TOKENS = {"messages": 1024, "prompt": 16}
_TOP_K = 50  # OpenAI has no such limit, but sampling here needs one. A request may give its own.
_MOST_STOPS, _LONGEST_STOP = 16, 200
_USED = {"model", "stream", "stream_options", "stop", "seed", "temperature", "top_p", "top_k"}
_USED |= {"max_tokens", "max_completion_tokens"}
# These say nothing about the text.
_IGNORED = {"user", "metadata", "store", "service_tier", "safety_identifier", "prompt_cache_key"}
_IGNORED |= {"parallel_tool_calls"}
# These are accepted with a value that asks for nothing.
_NEUTRAL: dict[str, tuple[object, ...]] = {
    "n": (1,),
    "best_of": (1,),
    "echo": (False,),
    "logprobs": (False,),
    "frequency_penalty": (0,),
    "presence_penalty": (0,),
    "logit_bias": ({},),
    "tools": ([],),
    "tool_choice": ("none", "auto"),
    "response_format": ({"type": "text"},),
    "modalities": (["text"],),
}


class UnknownModel(InputError):
    """OpenAI answers this with 404."""


@dataclass(frozen=True)
class CompletionRequest:
    """A checked request. The search, the scorer and the threshold are always the host's."""

    model: str
    prompt: Prompt
    settings: Settings
    stops: tuple[str, ...]
    streams: bool
    wants_usage: bool


def read_request(body: dict[str, Any], input_key: str, worker: Worker) -> CompletionRequest:
    """`input_key` is "messages" for a chat, and "prompt" for a completion."""
    body = {name: value for name, value in body.items() if value is not None}
    for name, value in body.items():
        if name not in _USED | _IGNORED | {input_key} and value not in _NEUTRAL.get(name, ()):
            raise InputError(f"{quoted(name)} is not supported here. Leave it out.", name)
    if not isinstance(streams := body.get("stream", False), bool):
        raise InputError(f"stream must be true or false, not {quoted(streams)}.", "stream")
    length_key = "max_completion_tokens" if "max_completion_tokens" in body else "max_tokens"
    theirs = {"new_tokens": length_key, "prompt": input_key}
    try:
        given = body.get(input_key)
        prompt = _chat(given) if input_key == "messages" else _text(given)
        engine = _engine(worker, body.get("model"), is_chat=input_key == "messages")
        length = body.get(length_key, min(_DEFAULT_TOKENS[input_key], _room(engine, prompt)))
        settings = engine.check(prompt, _settings(body, length, worker))
    except InputError as error:
        error.args = (str(error).replace("new_tokens", length_key),)
        error.field = theirs.get(error.field or "", error.field)
        raise
    options = body.get("stream_options")
    wants_usage = isinstance(options, dict) and bool(options.get("include_usage"))
    return CompletionRequest(
        engine.model.name, prompt, settings, _stops(body.get("stop", [])), streams, wants_usage
    )


def _engine(worker: Worker, name: object, is_chat: bool) -> Engine:
    """Where only one model could answer, any name means it: an app need change only its address."""
    if name in list(worker.engines):
        return worker.engine_for(name)
    able = [e for e in worker.engines.values() if not is_chat or e.model.is_chat is not False]
    if len(able) > 1 and name:
        raise UnknownModel(
            f"model must be one of {', '.join(worker.engines)}, not {quoted(name)}.", "model"
        )
    return (able or [worker.engine])[0]


def _room(engine: Engine, prompt: Prompt) -> int:
    if isinstance(engine.model, LanguageModel) and engine.model.context:
        return max(1, engine.model.context - engine.model.prompt_tokens(prompt))
    return max(_DEFAULT_TOKENS.values())


def _settings(body: dict[str, Any], length: object, worker: Worker) -> Settings:
    controls, seed = worker.controls, body.get("seed")
    values = {"top_k": _TOP_K} | {
        n: body[n] for n in ("temperature", "top_p", "top_k") if n in body
    }
    if values.get("top_p") == 0:  # OpenAI's way to ask for the likeliest token.
        values |= {"top_p": 1, "top_k": 1}
    threshold = {} if controls.threshold is None else {"threshold": controls.threshold}
    seed = seed % (MAX_SEED + 1) if type(seed) is int else seed
    return Settings(**values, **threshold, new_tokens=length, seed=seed, search=controls.search)


def _text(given: object) -> Prompt:
    text = given[0] if isinstance(given, list) and len(given) == 1 else given
    if not isinstance(text, str):
        raise InputError("prompt must be one text, not token ids or several texts.", "prompt")
    return check_prompt(text)


def _chat(given: object) -> Prompt:
    if not isinstance(given, list) or not all(isinstance(message, dict) for message in given):
        raise InputError("messages must be a list of messages.", "prompt")
    messages = []
    for message in given:
        role, content = message.get("role"), message.get("content")
        if (
            role in ("tool", "function")
            or message.get("tool_calls")
            or message.get("function_call")
        ):
            raise InputError("messages hold a tool call, and tools are not supported.", "prompt")
        if isinstance(content, list):
            content = "\n".join(map(_text_part, content))
        messages.append({"role": "system" if role == "developer" else role, "content": content})
    return check_prompt(messages)


def _text_part(part: object) -> str:
    match part:
        case {"type": "text", "text": str(text)}:
            return text
    kind = part.get("type") if isinstance(part, dict) else part
    raise InputError(
        f"messages hold a part of type {quoted(kind)}. Only text is supported.", "prompt"
    )


def _stops(given: object) -> tuple[str, ...]:
    stops = [given] if isinstance(given, str) else given
    is_short_list = isinstance(stops, list) and len(stops) <= _MOST_STOPS
    if (
        isinstance(stops, list)
        and is_short_list
        and all(isinstance(s, str) and len(s) <= _LONGEST_STOP for s in stops)
    ):
        return tuple(filter(None, stops))
    raise InputError(
        f"stop must be up to {_MOST_STOPS} texts of {_LONGEST_STOP} characters.", "stop"
    )
