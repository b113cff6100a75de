"""Drafting on a model server. The text so far is sent again with every request."""

import zlib
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextvars import copy_context
from functools import partial
from typing import TypeVar

from detox.models.drafter import Chunk, DraftRequest, Hypothesis
from detox.models.remote_model import BrokenCharacter, Completion, RemoteModel, RequestRefused
from detox.models.sampling import Sampling
from detox.settings import Settings
from detox.support.interrupts import check_interrupt

REQUESTS_IN_FLIGHT = 16
_LONGEST_CHARACTER = 4  # In bytes, and so in tokens.
_Result = TypeVar("_Result")


class RemoteDrafter:
    """It holds no lock, so any number of runs draft at once."""

    def __init__(self, model: RemoteModel, settings: Settings) -> None:
        self._model, self._settings = model, settings

    def draft(self, hypotheses: Sequence[Hypothesis], request: DraftRequest) -> list[Chunk]:
        check_interrupt()
        drafts = in_parallel([partial(self._chunks, h, request) for h in hypotheses])
        return [chunk for chunks in drafts for chunk in chunks]

    def close(self) -> None:
        pass

    def _chunks(self, hypothesis: Hypothesis, request: DraftRequest) -> list[Chunk]:
        sampling, indices = Sampling.of(self._settings, request.explore), request.indices

        def complete(index: int, n: int = 1, extra_tokens: int = 0) -> list[Completion]:
            seed = zlib.crc32(f"{hypothesis.seed} {hypothesis.token_count} {index}".encode()) // 2
            length = request.length + extra_tokens
            try:
                return self._model.complete(
                    hypothesis.prompt,
                    hypothesis.text,
                    sampling,
                    length,
                    seed,
                    n,
                    request.likelihoods,
                )
            except BrokenCharacter:
                if n > 1:
                    raise
                return [Completion("", False, length, None)]  # An empty chunk, which ranks last.

        if sampling.greedy:  # All would be the same, and vLLM refuses to say so n times.
            found = complete(indices[0]) * len(indices)
        else:
            found = self._all_at_once(complete, indices)
            found = found or [c for [c] in in_parallel([partial(complete, i) for i in indices])]
        chunks = []
        for index, completion in zip(indices, found, strict=True):
            # Half a character cannot be sent back, so it is dropped. If that leaves nothing, the
            # run would never get past it.
            if not completion.ended and not completion.text.rstrip("\ufffd"):
                [completion] = complete(index, extra_tokens=_LONGEST_CHARACTER - 1)
            text, length = (
                completion.text.replace("\ufffd", ""),
                min(completion.tokens, request.length),
            )
            chunks.append(
                Chunk(hypothesis, text, (), completion.ended, completion.log_probability, length)
            )
        return chunks

    def _all_at_once(
        self, complete: Callable[[int, int], list[Completion]], indices: range
    ) -> list[Completion]:
        """Nothing from a server that has too few slots for `n`, or that ignores it."""
        if len(indices) > 1 and self._model.takes_n:
            try:
                if len(found := complete(indices[0], len(indices))) == len(indices):
                    return found
            except BrokenCharacter:
                return []
            except RequestRefused:
                pass
            self._model.takes_n = False
        return []


def in_parallel(calls: Sequence[Callable[[], _Result]]) -> list[_Result]:
    """Their results, in order. An interrupt or a failure does not wait for those in flight."""
    pool = ThreadPoolExecutor(REQUESTS_IN_FLIGHT)
    try:
        futures = [pool.submit(copy_context().run, call) for call in calls]  # With the deadline.
        while wait(futures, timeout=0.2).not_done:
            check_interrupt()
            for future in futures:
                if future.done():
                    future.result()
        return [future.result() for future in futures]
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
