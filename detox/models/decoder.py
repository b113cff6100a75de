"""One prompt's text as it grows: branch it into chunks, keep one, and branch again."""

from collections.abc import Sequence
from dataclasses import dataclass

from detox.models.chunk_text import added_texts
from detox.models.forks import Forks
from detox.models.language_model import LanguageModel
from detox.models.sampling import Sampling, Tokens, draws_for, sample


@dataclass(frozen=True)
class Chunk:
    text: str
    token_ids: Tokens
    ends_text: bool


@dataclass
class Decoder:
    model: LanguageModel
    forks: Forks
    sampling: Sampling
    seed: int
    prompt: Sequence[int]
    # The continuation so far.
    tokens: Tokens = ()

    def branch(self, count: int, length: int) -> list[Chunk]:
        draws = draws_for([[self.seed]], len(self.tokens), length, count)
        [drawn] = sample(self.model, self.forks, self.sampling, draws)
        texts = added_texts(self.model, [*self.prompt, *self.tokens], drawn)
        self._chunks = [
            Chunk(text, tokens, ends_text=tokens[-1] in self.model.end_tokens)
            for text, tokens in zip(texts, drawn, strict=True)
        ]
        return self._chunks

    def keep(self, index: int) -> None:
        chunk = self._chunks[index]
        self.forks.keep(index, chunk.token_ids)
        self.tokens += chunk.token_ids
