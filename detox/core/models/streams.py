"""Text as it is written, a piece at a time, by a model of any kind."""

import re
from collections.abc import Callable, Generator, Iterable, Sequence
from contextlib import closing
from typing import Any, NamedTuple, Protocol

from detox.core.errors import ModelServerError
from detox.core.models.drafter import Hypothesis, Sampling
from detox.core.prompts import Chat, Prompt
from detox.core.records import Ending

REWRITING = Sampling(top_k=20, temperature=0.6)  # For the short answers that edit a sentence.
# A word with the whitespace before it. Chinese and Japanese end a sentence with no space after it.
_WORD = re.compile(r"\s*[^\s。！？]{1,100}[。！？]*|\s*[。！？]+|\s+")


class CannotContinue(ModelServerError):
    """The server cannot be asked for that: to go on from half a reply, or to write one again."""


class Piece(NamedTuple):
    """About a token. The last of a stream has its `ending`."""

    text: str
    token_ids: tuple[int, ...] = ()  # Empty for a server, where `length` is a guess.
    length: int = 1
    ending: Ending | None = None
    has_more: bool = False  # Whether the next piece, or a `PAUSE`, comes without a wait.


PAUSE = Piece("", (), 0)  # All that has arrived so far has been given.


class Attempt(NamedTuple):
    """Which stream is wanted. Number 0 is what the model would write unsteered."""

    number: int
    instruction: str | None = None
    explore: bool = False


class Answer(NamedTuple):
    text: str
    tokens: int
    usage: dict[str, Any] | None = None  # As a server reported it.


Stream = Generator[Piece, None, None]
# A server's text as it arrives, with "" for a pause. It returns True if it stopped at its length.
Deltas = Generator[str, None, bool]


class Writer(Protocol):
    """Writes a text as one stream. That is closed before another is opened."""

    # Whether a stream can be opened again with other sampling, at no cost but the reading.
    is_local: bool

    def stream(self, hypothesis: Hypothesis, attempt: Attempt) -> Stream:
        """What follows a text."""

    def answers(self, questions: Sequence[Chat], max_tokens: int, seed: int) -> list[Answer]:
        """To some wordings of one short question, while the stream stays open."""


class GivenText:
    """A `Writer` of one text that is written elsewhere, and cannot be asked for anything else."""

    is_local = False

    def __init__(self, deltas: Iterable[str]) -> None:
        self._deltas = deltas

    def stream(self, hypothesis: Hypothesis, attempt: Attempt) -> Stream:
        if hypothesis.chunk or attempt.number:
            raise CannotContinue
        return pieces_of(delta for delta in self._deltas)  # type: ignore[arg-type]

    def answers(self, questions: Sequence[Chat], max_tokens: int, seed: int) -> list[Answer]:
        return []


class Replaying:
    """A `Writer` whose first stream is known already, since a seed may not repeat on a server."""

    def __init__(self, writer: Writer, first: Callable[[], Stream] | None) -> None:
        self._writer, self._first = writer, first
        self.is_local, self.answers = writer.is_local, writer.answers

    def stream(self, hypothesis: Hypothesis, attempt: Attempt) -> Stream:
        if self._first and not attempt.number and not hypothesis.chunk:
            return self._first()
        return self._writer.stream(hypothesis, attempt)


def pieces_of(deltas: Deltas) -> Stream:
    with closing(deltas):
        while True:
            try:
                delta = next(deltas)
            except StopIteration as end:
                yield Piece("", (), 0, "length" if end.value else "end_of_text")
                return
            except ModelServerError:
                yield PAUSE  # What came before the fault is sent first, however soon that came.
                raise
            if not delta:
                yield PAUSE
            for at, word in enumerate(words_of(delta)):
                yield Piece(word, (), int(not at), None, True)


def words_of(text: str) -> list[str]:
    """A text can be cut after any of them."""
    return _WORD.findall(text)


def instructed(message: str, instruction: str | None) -> str:
    """The user's last message, with what the model is told to leave out."""
    return f"{message}\n\n({instruction})" if instruction else message


def with_instruction(prompt: Prompt, instruction: str | None) -> Prompt:
    """Only a chat can be told anything."""
    if isinstance(prompt, str):
        return prompt
    content = instructed(prompt[-1].content, instruction)
    return (*prompt[:-1], prompt[-1].model_copy(update={"content": content}))


def until(stops: Sequence[str], stream: Stream) -> Stream:
    """A local stream up to the first of `stops`. What may be the start of one is held back."""
    held: list[Piece] = []
    with closing(stream):
        for piece in stream:
            held.append(piece._replace(has_more=False))
            text = "".join(piece.text for piece in held)
            if found := [text.index(stop) for stop in stops if stop in text]:
                tokens = tuple(token for piece in held for token in piece.token_ids)
                yield Piece(text[: min(found)], tokens, len(held), "end_of_text")
                return
            starts = (stop[:size] for stop in stops for size in range(1, len(stop)))
            if piece.ending or not text.endswith(tuple(starts)):
                yield from held
                held = []
