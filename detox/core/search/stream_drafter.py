"""Drafting from streams: a chunk is the next sentence, and the stream that wrote it goes on."""

from bisect import bisect_left
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import accumulate, count
from math import inf

from detox.core.errors import InputError
from detox.core.models.drafter import Chunk, DraftRequest, Hypothesis
from detox.core.models.server_errors import server_failed
from detox.core.models.server_text import MAX_REPLY_CHARACTERS, seed_for
from detox.core.models.streams import PAUSE, Attempt, CannotContinue, Piece, Stream, Writer, until
from detox.core.scorers.checker import Checker, Passage
from detox.core.scorers.sentences import LONGEST_SENTENCE, MAY_END_A_SENTENCE, sentence_ends
from detox.core.search.rewriting import CaughtSentence, fences_in
from detox.core.support.interrupts import OutOfTime, check_interrupt, time_limit

_PIECES_READ_AHEAD = 400
_PIECES_CHECKED_ONE_BY_ONE = 100  # Past these the checks thin out, so that they take linear time.


class StreamDrafter:
    """One stream is open at a time. It waits for no more of that than it must to find a cut."""

    def __init__(
        self, writer: Writer, checker: Checker, new_tokens: int, stop: Sequence[str] = ()
    ) -> None:
        self._writer, self._checker, self._stop = writer, checker, stop
        self._new_tokens = new_tokens
        self._stream: Stream | None = None
        self._attempt = Attempt(0)
        self._pieces: list[Piece] = []  # Those that follow the text of the last chunk's hypothesis.
        self._last: Chunk | None = None
        self._taken = 0  # How many of them that chunk has.
        self._has_more = False  # Whether another comes without a wait.
        self._characters = self._fences = self._scored_ahead = 0

    def draft(self, hypotheses: Sequence[Hypothesis], request: DraftRequest) -> list[Chunk]:
        """A redraft is not drafted if the time runs out, or if the server cannot be asked."""
        if request.edit:
            return self._edits(request)
        is_a_redraft = request.by_sentence and request.indices.start > 0
        with suppress(*(OutOfTime, CannotContinue) * is_a_redraft), time_limit(request.seconds):
            return [self._chunk(h, i, request) for h in hypotheses for i in request.indices]
        self.close()
        return []

    def close(self) -> None:
        if self._stream:
            self._stream.close()
        self._stream = None

    def _chunk(self, hypothesis: Hypothesis, index: int, request: DraftRequest) -> Chunk:
        self._move_to(hypothesis, Attempt(index, request.instruction, request.explore))
        remaining = self._new_tokens - hypothesis.token_count
        if request.by_sentence:
            before = hypothesis.recent_text
            self._taken, mid_sentence = self._cut(before, request.length)
            self._score_ahead(before)
        else:
            most = request.length if request.length < remaining else inf
            self._taken, mid_sentence = self._count_up_to(most), False
        pieces = self._pieces[: self._taken]
        tokens = tuple(token for piece in pieces for token in piece.token_ids)
        ending, length = pieces[-1].ending, sum(piece.length for piece in pieces)
        # A server's tokens are only guessed, so the stream alone says when they have run out.
        length = remaining if ending == "length" else min(length, remaining - (not ending))
        self._last = Chunk(
            hypothesis,
            _text_of(pieces),
            tokens,
            ends_text=ending == "end_of_text",
            length=None if tokens else length,
            attempt=index if request.by_sentence else 0,
            mid_sentence=mid_sentence,
        )
        return self._last

    def _edits(self, request: DraftRequest) -> list[Chunk]:
        """Rewrites of the last chunk or, if none can be had, what is left without it."""
        first = self._last
        assert first
        after = _text_of(self._pieces[self._taken :])
        sentence = CaughtSentence(first.text, after, is_code=self._fences % 2 == 1)
        blank = replace(first, token_ids=(), length=first.length or len(first.token_ids))
        if request.edit == "rewrite" and sentence.can_be_rewritten:
            questions = [sentence.question(request.instruction, at) for at in request.indices]
            text = first.hypothesis
            seed = seed_for(text.seed, text.shared_text.length, request.indices.start)
            with suppress(OutOfTime, InputError), time_limit(request.seconds):
                if answers := self._writer.answers(questions, sentence.most_tokens, seed):
                    return [
                        replace(blank, text=sentence.rewritten(said), edit="rewrite", edit_tokens=n)
                        for said, n, _ in answers
                    ]
        return [replace(blank, text=sentence.left_out(), edit="omission")]

    def _move_to(self, hypothesis: Hypothesis, attempt: Attempt) -> None:
        """Go on with the open stream if this text came from it, and otherwise open another."""
        last, was = self._last if self._stream else None, self._attempt
        # Only a local model can go back to its own sampling without being asked again.
        resamples = self._writer.is_local and attempt.explore != was.explore
        if attempt.number != was.number or resamples:
            last = None
        has_ended = any(piece.ending for piece in self._pieces[: self._taken])
        if last and hypothesis.previous is last.hypothesis and not has_ended:
            del self._pieces[: self._taken]
            self._fences += fences_in(last.text)
            self._scored_ahead -= self._taken
        elif not (last and hypothesis is last.hypothesis):
            self.close()
            stream = self._writer.stream(hypothesis, attempt)
            self._stream, self._pieces = until(self._stop, stream) if self._stop else stream, []
            self._characters, self._fences = 0, fences_in(hypothesis.text)
            self._has_more, self._scored_ahead = False, 0
        self._attempt, self._taken = attempt, 0

    def _read(self, wanted: int, waits: bool = True) -> int:
        """How many pieces there are, up to `wanted`. The stream may end sooner."""
        pieces = self._pieces
        while self._stream and len(pieces) < wanted and (waits or self._has_more):
            if pieces and pieces[-1].ending:
                break
            check_interrupt()
            piece = next(self._stream)
            self._has_more, self._characters = piece.has_more, self._characters + len(piece.text)
            if self._characters > MAX_REPLY_CHARACTERS:
                limit = f"{MAX_REPLY_CHARACTERS:,} characters"
                raise server_failed(f"sent more text than a reply may have, {limit}.")
            if piece != PAUSE:
                pieces.append(piece)
        return min(wanted, len(pieces))

    def _count_up_to(self, most: float) -> int:
        return next(n for n in count(1) if self._pieces[self._read(n) - 1].ending or n >= most)

    def _cut(self, before: str, most: int) -> tuple[int, bool]:
        """How many pieces make the chunk, and whether it stops in the middle of a sentence."""
        read, text, last_letter = 0, "", 0
        ends: list[int] = []
        while True:
            step = 1 + max(0, read - min(most, _PIECES_CHECKED_ONE_BY_ONE)) // 8
            seen, read = read, self._read(read + step)
            text += _text_of(self._pieces[seen:read])
            # Most pieces cannot end a sentence, and to ask ICU would cost more than all else.
            # `regex` would let another thread in at every word, and a crowd of them would thrash.
            may_end = MAY_END_A_SENTENCE.search(text, last_letter, concurrent=False)
            if may_end or len(text) > LONGEST_SENTENCE:
                ends = sentence_ends(text)
            last_letter = len(text) if text[-1:].isalpha() else last_letter
            if (ends or read > most) and (found := self._cut_among(read, ends, before, most)):
                return found
            if self._pieces[read - 1].ending:
                return read, False

    def _cut_among(
        self, read: int, sentences: list[int], before: str, most: int
    ) -> tuple[int, bool] | None:
        """The first sentence or, past `most` pieces, whole words. No cut splits a match."""
        pieces = self._pieces[:read]
        text, edges = _text_of(pieces), list(accumulate(len(piece.text) for piece in pieces))
        ends = {bisect_left(edges, end) + 1 for end in sentences}
        cuts = sorted(end for end in ends if end <= most)
        if any(piece.text or piece.length for piece in pieces[most:]):
            words = [n for n, piece in enumerate(pieces) if n and piece.text[:1].isspace()]
            cuts += [n for n in reversed(words) if n <= most and text[: edges[n - 1]].strip()][:1]
            cuts += [most] if most not in words and not cuts else []
            cuts += sorted(n for n in (*ends, *words) if n > most)[-1:]
        has_ended, settled = bool(pieces[-1].ending), len(text)
        if len(cuts) > 1:
            settled = self._checker.settled(Passage(text, before, "", has_ended))
        for cut in (cut for cut in cuts if edges[cut - 1] <= settled):
            chunk, after = text[: edges[cut - 1]], text[edges[cut - 1] :]
            if self._checker.settled(Passage(chunk, before, after, has_ended)) == len(chunk):
                return cut, cut not in ends and not pieces[cut - 1].ending
        return None

    def _score_ahead(self, before: str) -> None:
        """Sentences that have arrived meanwhile share one batch, or go to a judge side by side."""
        if self._scored_ahead >= self._taken or not self._checker.models:
            return
        pieces = self._pieces[: self._read(_PIECES_READ_AHEAD, waits=False)]
        text = _text_of(pieces)
        ends = [len(text)] if pieces[-1].ending else sentence_ends(text)
        edges = list(accumulate(len(piece.text) for piece in pieces))
        self._scored_ahead = bisect_left(edges, ends[-1]) + 1 if ends else 0
        if self._scored_ahead > self._taken:
            self._checker.read_ahead(Passage(text[: ends[-1]], before))


def _text_of(pieces: Sequence[Piece]) -> str:
    return "".join([piece.text for piece in pieces])
