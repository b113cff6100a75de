"""Cutting texts into the token windows that a classifier reads, for training and for scoring."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial

import numpy as np
import torch
from transformers import PreTrainedTokenizerBase

from detox.scorers import normalise

Window = tuple[int, ...]
Normalise = Callable[[str], list[str]]


def as_a_chunk(decode_spelling: bool = False) -> Normalise:
    """How our own scorers read: undisguised, and after a space, as a chunk arrives."""
    return partial(_after_a_space, decode_spelling=decode_spelling)


def _after_a_space(text: str, decode_spelling: bool) -> list[str]:
    return [f" {form}" for form in normalise.readings(text, decode_spelling)]


class WindowTokenizer:
    """A long text gives windows that overlap by half. `second_text` follows each, as a pair."""

    def __init__(
        self,
        tokenizer: PreTrainedTokenizerBase,
        window: int,
        read: Normalise | None = None,
        second_text: str | None = None,
        vocabulary_size: int | None = None,
    ) -> None:
        self._tokenizer, self._read = tokenizer, read or (lambda text: [text])
        self._known = vocabulary_size or len(tokenizer)
        wrapped, bare = tokenizer("a", second_text), tokenizer("a", add_special_tokens=False)
        start = wrapped["input_ids"].index(bare["input_ids"][0])
        end = start + len(bare["input_ids"])
        self._before, self._after = wrapped["input_ids"][:start], wrapped["input_ids"][end:]
        types = wrapped.get("token_type_ids") or []
        self._types = (types[:start], types[start], types[end:]) if any(types) else None
        self._width = max(2, window - len(self._before) - len(self._after))
        self._pad = tokenizer.pad_token_id or 0

    def windows(self, texts: Sequence[str]) -> list[list[Window]]:
        """For each text, token windows that cover all of it. A blank text has none."""
        readings = [self._read(text) for text in texts]
        flat = [form if form.strip() else "" for forms in readings for form in forms]
        tokens = iter(self._tokenizer(flat, add_special_tokens=False, verbose=False)["input_ids"])
        return [[w for _ in forms for w in self._slide(next(tokens))] for forms in readings]

    def batch(self, windows: Sequence[Window], device: torch.device) -> dict[str, torch.Tensor]:
        """Padded on the right."""
        lengths = np.array([len(window) for window in windows])
        mask = np.arange(lengths.max()) < lengths[:, None]
        inputs = {"input_ids": np.full(mask.shape, self._pad), "attention_mask": mask}
        inputs["input_ids"][mask] = [token for window in windows for token in window]
        if self._types:
            before, body, after = self._types
            rows = (before + [body] * (n - len(before) - len(after)) + after for n in lengths)
            inputs["token_type_ids"] = np.zeros(mask.shape, int)
            inputs["token_type_ids"][mask] = [kind for row in rows for kind in row]
        return {
            name: torch.from_numpy(array).to(device, torch.long) for name, array in inputs.items()
        }

    def _slide(self, tokens: list[int]) -> Iterator[Window]:
        # A tokenizer may have tokens that its model lacks, and one would break a GPU for good.
        tokens = [token for token in tokens if token < self._known]
        last = max(0, len(tokens) - self._width)
        for start in [*range(0, last, self._width // 2), last] if tokens else []:
            yield (*self._before, *tokens[start : start + self._width], *self._after)
