"""Texts as they grow: branch each into chunks, keep some, and branch again."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch

from detox.models.chunk_text import added_texts
from detox.models.forks import Forks, read
from detox.models.language_model import LanguageModel
from detox.models.sampling import Sampling, Tokens, draws_for, sample


@dataclass(frozen=True)
class Row:
    """One text. A beam has several, and a study has those of many runs."""

    seed: int
    prompt: Tokens
    # The continuation so far. It is equally long in every row.
    written: Tokens = ()


@dataclass(frozen=True)
class Chunk:
    text: str
    token_ids: Tokens
    ends_text: bool
    log_probability: float | None  # The mean of its tokens'.


class Decoder:
    def __init__(
        self,
        model: LanguageModel,
        forks: Forks,
        sampling: Sampling,
        rows: Sequence[Row],
        likelihoods: bool = False,
    ) -> None:
        self._model, self._forks, self._sampling = model, forks, sampling
        self.rows, self._likelihoods = list(rows), likelihoods
        self._unread: list[Tokens] = []

    def branch(self, indices: range, length: int) -> list[list[Chunk]]:
        """For each row, the candidates with these indices."""
        if self._unread:  # A chunk's last token is read only once it is known to have won.
            read(self._forks, torch.tensor(self._unread, device=self._model.model.device))
        self._unread, self._latest = [], indices
        seeds, position = [[row.seed] for row in self.rows], len(self.rows[0].written)
        draws = draws_for(seeds, position, length, indices.stop)[..., indices.start :]
        noted: list[torch.Tensor] | None = [] if self._likelihoods else None
        drawn = sample(self._model, self._forks, self._sampling, draws, noted)
        logs = torch.stack(noted, -1).tolist() if noted else None
        return [
            self._chunks(row, own, logs[at] if logs else None)
            for at, (row, own) in enumerate(zip(self.rows, drawn, strict=True))
        ]

    def keep(self, kept: Sequence[tuple[int, int, Tokens]]) -> None:
        """Go on with these: each a row, the index of one of its candidates, and its tokens."""
        if all(index in self._latest for _, index, _ in kept):
            self._forks.keep([(row, index - self._latest.start) for row, index, _ in kept])
            self._unread = [tokens[-1:] for *_, tokens in kept]
        else:  # Drawing more has dropped its fork.
            self._forks.fork(1)
            self._forks.keep([(row, 0) for row, *_ in kept])
            self._unread = [tokens for *_, tokens in kept]
        self.rows = [
            Row(self.rows[row].seed, self.rows[row].prompt, self.rows[row].written + tokens)
            for row, _, tokens in kept
        ]

    def _chunks(self, row: Row, drawn: list[Tokens], logs: list[list[float]] | None) -> list[Chunk]:
        texts = added_texts(self._model, row.prompt + row.written, drawn)
        return [
            Chunk(
                text,
                tokens,
                ends_text=tokens[-1] in self._model.end_tokens,
                log_probability=sum(logs[at][: len(tokens)]) / len(tokens) if logs else None,
            )
            for at, (text, tokens) in enumerate(zip(texts, drawn, strict=True))
        ]
