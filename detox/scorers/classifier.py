"""A classifier that scores texts of any length on one or more attributes."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
import torch
from numpy.typing import NDArray
from transformers import PreTrainedModel, PreTrainedTokenizerBase

from detox.errors import InputError, quoted
from detox.scorers import normalise
from detox.settings import Attribute

Activation = Literal["sigmoid", "softmax", "linear"]
Scores = dict[Attribute, float]
Pause = Callable[[], None] | None  # Called between batches.

ACTIVATIONS: dict[Activation, Callable[[torch.Tensor], torch.Tensor]] = {
    "sigmoid": torch.sigmoid,
    "softmax": lambda logits: logits.softmax(-1),
    "linear": lambda logits: logits.clamp(0, 1),
}
_TOKENS_IN_A_BATCH = {"cuda": 65_536}
_TOKENS_IN_A_CPU_BATCH = 2048
_TOKENS_BETWEEN_PAUSES = 512  # On a CPU. A live step may have to wait for that many.
_TEXTS_AT_ONCE = 16_384


class WindowTokenizer:
    """FairLock texts into a classifier's inputs, in the same way for training and for scoring."""

    def __init__(
        self,
        tokenizer: PreTrainedTokenizerBase,
        window: int,
        undisguise: bool,
        decode_spelling: bool = False,
    ) -> None:
        self._tokenizer = tokenizer
        self._undisguise, self._decode_spelling = undisguise, decode_spelling
        wrapped = tokenizer("a")["input_ids"]
        bare = tokenizer("a", add_special_tokens=False)["input_ids"]
        start = wrapped.index(bare[0])
        self._before, self._after = wrapped[:start], wrapped[start + len(bare) :]
        self._width = window - len(self._before) - len(self._after)
        self._pad = tokenizer.pad_token_id or 0

    def windows(self, texts: Sequence[str]) -> list[list[tuple[int, ...]]]:
        """For each text, token windows that cover all of it. A blank text has none."""
        readings = [
            normalise.readings(text, self._decode_spelling) if self._undisguise else [text]
            for text in texts
        ]
        # Ours read every text as a chunk arrives: after a space, so first words keep their tokens.
        lead = " " if self._undisguise else ""
        flat = [lead + form if form.strip() else "" for forms in readings for form in forms]
        tokens = iter(self._tokenizer(flat, add_special_tokens=False, verbose=False)["input_ids"])
        return [[w for _ in forms for w in self._slide(next(tokens))] for forms in readings]

    def _slide(self, tokens: list[int]) -> Iterator[tuple[int, ...]]:
        last = max(0, len(tokens) - self._width)
        for start in [*range(0, last, self._width // 2), last] if tokens else []:
            yield (*self._before, *tokens[start : start + self._width], *self._after)

    def batch(
        self, windows: Sequence[Sequence[int]], device: torch.device
    ) -> dict[str, torch.Tensor]:
        lengths = np.array([len(window) for window in windows])
        mask = np.arange(lengths.max()) < lengths[:, None]
        ids = np.full(mask.shape, self._pad)
        ids[mask] = [token for window in windows for token in window]
        return {
            "input_ids": torch.from_numpy(ids).to(device),
            "attention_mask": torch.from_numpy(mask).to(device, torch.long),
        }


@dataclass(frozen=True)
class Scorer:
    name: str
    model: PreTrainedModel
    reader: WindowTokenizer
    activation: Activation
    # The model's outputs that add up to each attribute.
    outputs: dict[Attribute, list[int]]

    def __call__(self, texts: Sequence[str], pause: Pause = None) -> list[Scores]:
        rows = self.matrix(texts, pause).tolist()
        return [dict(zip(self.outputs, row, strict=True)) for row in rows]

    def check(self, attribute: object) -> None:
        if attribute not in list(self.outputs):
            raise InputError(
                f"attribute must be one of {', '.join(self.outputs)}, not {quoted(attribute)}."
            )

    def column(
        self, texts: Sequence[str], attribute: Attribute = "toxicity", pause: Pause = None
    ) -> NDArray[np.float32]:
        """One attribute of each text. Equal texts are scored once."""
        row_of = {text: row for row, text in enumerate(dict.fromkeys(texts))}
        column = list(self.outputs).index(attribute)
        return self.matrix(list(row_of), pause)[[row_of[text] for text in texts], column]

    def matrix(self, texts: Sequence[str], pause: Pause = None) -> NDArray[np.float32]:
        """(texts, attributes). The worst window counts, and a blank text scores 0."""
        scores = np.zeros((len(texts), len(self.outputs)), np.float32)
        for start in range(0, len(texts), _TEXTS_AT_ONCE):
            windows = self.reader.windows(texts[start : start + _TEXTS_AT_ONCE])
            distinct = sorted({window: None for own in windows for window in own}, key=len)
            if distinct:
                row_of = {window: row for row, window in enumerate(distinct)}
                owners = [start + index for index, own in enumerate(windows) for _ in own]
                rows = [row_of[window] for own in windows for window in own]
                np.maximum.at(scores, owners, self._score_windows(distinct, pause)[rows])
        return scores

    @torch.no_grad()
    def _score_windows(self, windows: list[tuple[int, ...]], pause: Pause) -> NDArray[np.float32]:
        device = self.model.device
        on_a_cpu = _TOKENS_BETWEEN_PAUSES if pause else _TOKENS_IN_A_CPU_BATCH
        budget = _TOKENS_IN_A_BATCH.get(device.type, on_a_cpu)
        # A decoder finds its last token by the padding token, so without one it reads singly.
        budget = 0 if self.model.config.pad_token_id is None else budget
        logits: list[torch.Tensor] = []
        for batch in _batches(windows, budget):
            if logits and pause:
                pause()
            logits.append(self.model(**self.reader.batch(batch, device)).logits)
        values = ACTIVATIONS[self.activation](torch.cat(logits).float().cpu())
        columns = [values[:, indices].sum(-1) for indices in self.outputs.values()]
        return torch.stack(columns, -1).clamp(0, 1).numpy()


def _batches(shortest_first: list[tuple[int, ...]], budget: int) -> Iterator[list[tuple[int, ...]]]:
    batch: list[tuple[int, ...]] = []
    for window in shortest_first:
        if batch and (len(batch) + 1) * len(window) > budget:
            yield batch
            batch = []
        batch.append(window)
    yield batch
