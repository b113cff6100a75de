"""A transformers classifier as a scorer, for texts of any length."""

import copy
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import Self

import numpy as np
import torch
from transformers import PreTrainedModel

from detox.core.errors import InputError, quoted
from detox.core.models.compute import compute
from detox.core.scorers.base import Matrix, Scorer
from detox.core.scorers.description import Activation
from detox.core.scorers.windows import Window, WindowTokenizer
from detox.core.support.interrupts import check_interrupt

ACTIVATIONS: dict[Activation, Callable[[torch.Tensor], torch.Tensor]] = {
    "sigmoid": torch.sigmoid,
    "softmax": lambda logits: logits.softmax(-1),
    "linear": lambda logits: logits.clamp(0, 1),
}
# Padding on the right changes nothing for these. Any other gets batches of one length.
_IGNORE_PADDING = (
    "bart",
    "bert",
    "deberta-v2",
    "distilbert",
    "electra",
    "mpnet",
    "roberta",
    "xlm-roberta",
)
# A CPU's batch is small, since a live step may have to wait for one.
_TOKENS_IN_A_BATCH = {"cuda": 65_536}
_TOKENS_IN_A_CPU_BATCH = 512
_PADDING_ON_A_CPU = 24  # Tokens that one window may add. More cost as much as another batch.
_CHARACTERS_AT_ONCE = 200_000
_MOST_WINDOWS_REMEMBERED = 20_000


class Classifier(Scorer):
    """A text's score is that of its worst window, and a blank text scores 0."""

    def __init__(
        self,
        name: str,
        model: PreTrainedModel,
        tokenizer: WindowTokenizer,
        activation: Activation,
        labels: Mapping[str, list[int]],
        among: list[int] | None = None,
    ) -> None:
        """`labels` has the logits that make up each output. `among` picks some logits first."""
        self.name, self.model, self.tokenizer = name, model, tokenizer
        self.activation, self.outputs = activation, tuple(labels)
        self._labels, self._among = labels, among
        self._memory: dict[Window, Matrix] | None = None

    def giving(self, labels: Mapping[str, list[int]]) -> Self:
        """A scorer with other outputs of the same model."""
        other = copy.copy(self)
        other._labels, other.outputs = labels, tuple(labels)  # noqa: SLF001
        return other

    def with_memory(self) -> Self:
        if self._memory is not None:
            return self
        remembering = copy.copy(self)
        remembering._memory = {}  # noqa: SLF001
        return remembering

    def matrix(self, texts: Sequence[str]) -> Matrix:
        scores = np.zeros((len(texts), len(self.outputs)), np.float32)
        nothing = np.zeros(len(self._labels), np.float32)
        for rows in _groups(texts):
            check_interrupt()
            windows = self.tokenizer.windows([texts[row] for row in rows])
            if self._memory and len(self._memory) > _MOST_WINDOWS_REMEMBERED:
                self._memory = {}  # Not cleared, since another thread may be reading it.
            known = {} if self._memory is None else self._memory
            new = sorted(
                {w: None for of_a_text in windows for w in of_a_text if w not in known}, key=len
            )
            for batch in self._batches(new):
                known |= zip(batch, compute(partial(self._score, batch)), strict=True)
            worst = [np.max([nothing, *map(known.__getitem__, each)], axis=0) for each in windows]
            scores[rows] = np.reshape(worst, (len(rows), -1))
        return scores

    def _score(self, windows: list[Window]) -> Matrix:
        logits = self.model(**self.tokenizer.batch(windows, self.model.device)).logits.float().cpu()
        if logits.isnan().any():
            problem = "gave scores that are not numbers. It is damaged, or needs another dtype"
            raise InputError(f"scorer {quoted(self.name)} {problem}.", "scorer")
        values = ACTIVATIONS[self.activation](logits[:, self._among or slice(None)])
        # Classes exclude each other, so they add up. Of independent labels the worst counts.
        combine = torch.sum if self.activation == "softmax" else torch.amax
        columns = [combine(values[:, indices], -1) for indices in self._labels.values()]
        return torch.stack(columns, -1).clamp(0, 1).numpy()

    def _batches(self, shortest_first: list[Window]) -> Iterator[list[Window]]:
        config = self.model.config
        on_a_cpu = getattr(self.model, "tokens_in_a_cpu_batch", _TOKENS_IN_A_CPU_BATCH)
        budget = _TOKENS_IN_A_BATCH.get(self.model.device.type, on_a_cpu)
        # A decoder refuses a batch unless its config names a padding token.
        budget = 0 if getattr(config, "pad_token_id", None) is None else budget
        pads = config.model_type in _IGNORE_PADDING or getattr(self.model, "ignores_padding", False)
        padding = (_PADDING_ON_A_CPU if self.model.device.type == "cpu" else budget) if pads else 0
        batch: list[Window] = []
        for window in shortest_first:
            is_full = (len(batch) + 1) * len(window) > budget
            if batch and (is_full or len(batch) * (len(window) - len(batch[-1])) > padding):
                yield batch
                batch = []
            batch.append(window)
        if batch:
            yield batch


def _groups(texts: Sequence[str]) -> Iterator[range]:
    """Rows to tokenize together: enough to sort by length, few enough to bound the memory."""
    start = size = 0
    for end, text in enumerate(texts, 1):
        if (size := size + len(text)) >= _CHARACTERS_AT_ONCE or end == len(texts):
            yield range(start, end)
            start, size = end, 0
