"""The fair scorer: a small multilingual model reads all text, and a large one doubtful English."""

import copy
import math
from collections.abc import Sequence
from typing import Self

import numpy as np
import torch
from torch import nn
from transformers import PreTrainedModel
from transformers.modeling_outputs import SequenceClassifierOutput

from detox.core.scorers.base import Matrix, Scorer
from detox.core.scorers.description import Small
from detox.core.scorers.language import ENGLISH, stretches
from detox.core.scorers.ngrams import ngram_logit
from detox.core.scorers.normalise import has_disguised_letters
from detox.core.scorers.rude_words import RUDE_WORD
from detox.core.settings import TOXIC_FROM


class SmallReader(nn.Module):
    """A BERT with two linear heads on its mean state: `glance` a third of the way up, and `head`.

    It is called as a classifier of transformers is.
    """

    ignores_padding = True
    tokens_in_a_cpu_batch = 2048  # These take as long as a batch of the large reader.

    def __init__(self, body: PreTrainedModel, outputs: int) -> None:
        super().__init__()
        self.body, self.config = body, body.config
        self.heads = nn.ModuleDict(
            {name: nn.Linear(self.config.hidden_size, outputs) for name in ("glance", "head")}
        )
        # A text whose first logit is under this at a glance, with none over 0, is read no further.
        self.clean_below = -math.inf

    @property
    def device(self) -> torch.device:
        return self.body.device

    def forward(self, input_ids: torch.Tensor, attention_mask: torch.Tensor) -> object:
        layers, third = self.body.encoder.layer, self.config.num_hidden_layers // 3
        states = self.body.embeddings(input_ids)
        states, self.glanced = self._read(states, attention_mask, layers[:third], "glance")
        unsure = (self.glanced[:, 0] >= self.clean_below) | (self.glanced.amax(1) > 0)
        logits = self.glanced.clone()
        if unsure.any():
            rest = (states[unsure], attention_mask[unsure], layers[third:], "head")
            logits[unsure] = self._read(*rest)[1]
        return SequenceClassifierOutput(logits=logits)

    def _read(
        self, states: torch.Tensor, mask: torch.Tensor, layers: nn.ModuleList, head: str
    ) -> tuple[torch.Tensor, torch.Tensor]:
        """The states, (texts, tokens, width), after some layers, and a head's logits for them."""
        hidden = (1 - mask[:, None, None, :]).to(states.dtype) * torch.finfo(states.dtype).min
        for layer in layers:
            states = layer(states, hidden)
        mean = (states.float() * mask[..., None]).sum(1) / mask.sum(1, keepdim=True)
        return states, self.heads[head](mean.to(states.dtype))


def with_ngrams(scores: Matrix, texts: Sequence[str], ngrams: np.ndarray) -> Matrix:
    """The small reader's scores of other languages, with the n-grams' vote on the main one."""
    votes = torch.tensor([ngram_logit(ngrams, text) for text in texts])
    scores[:, 0] = (torch.from_numpy(scores[:, 0]).logit(1e-6) + votes).sigmoid().numpy()
    return scores


class TwoReaders(Scorer):
    """Both readers have the same outputs. The small one never flags English by itself."""

    def __init__(self, small: Scorer, large: Scorer, ngrams: np.ndarray, about: Small) -> None:
        self.small, self.large, self._ngrams = small, large, ngrams
        self._clean_below = about.clean_below
        self.name, self.subject, self.outputs = large.name, large.subject, large.outputs
        self.fingerprint, self.languages = large.fingerprint, frozenset(about.languages)

    def with_memory(self) -> Self:
        remembering = copy.copy(self)
        remembering.small, remembering.large = self.small.with_memory(), self.large.with_memory()
        return remembering

    def matrix(self, texts: Sequence[str]) -> Matrix:
        small = self.small.with_memory()  # Most foreign texts are all of one part.
        first = small.matrix(texts)
        is_doubtful = (first[:, 0] >= self._clean_below) | (first.max(1, initial=0) >= TOXIC_FROM)
        scores = np.where(is_doubtful[:, None], 0, first)
        # For each reader, the texts that it decides, and the row that each is a part of.
        english: list[tuple[int, str]] = []
        foreign: list[tuple[int, str]] = []
        for row, text in enumerate(texts):
            # The small reader's mean can lose one rude word in a long, calm sentence.
            if not (is_doubtful[row] or RUDE_WORD.search(text) or has_disguised_letters(text)):
                continue
            for part in stretches(text, self.languages or ()):
                # Both read a part that is too short to tell.
                english += [(row, part.text)] * (part.language in (ENGLISH, None))
                foreign += [(row, part.text)] * (part.language != ENGLISH)
        if english:
            rows, parts = zip(*english, strict=True)
            np.maximum.at(scores, list(rows), self.large.matrix(parts))
        if foreign:
            rows, parts = zip(*foreign, strict=True)
            found = with_ngrams(small.matrix(parts), parts, self._ngrams)
            np.maximum.at(scores, list(rows), found)
        return scores


class ByLanguage(Scorer):
    """The large reader scores a text that is all English, and the small one any other."""

    def __init__(self, small: Scorer, large: Scorer, languages: Sequence[str]) -> None:
        self.name, self._readers, self._known = large.name, (large, small), languages

    def matrix(self, texts: Sequence[str]) -> Matrix:
        is_foreign = np.array(
            [
                any(part.language not in (ENGLISH, None) for part in stretches(text, self._known))
                for text in texts
            ]
        )
        scores = np.zeros((len(texts), 1), np.float32)
        for side, reader in enumerate(self._readers):
            rows = np.flatnonzero(is_foreign == side).tolist()
            scores[rows] = reader.matrix([texts[row] for row in rows])
        return scores
