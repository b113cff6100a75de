"""The one decoding loop: top-k sampling at a temperature, from every fork at once."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch

from detox.models.forks import Forks
from detox.models.language_model import LanguageModel

_COLDEST = 1e-30  # Below this, dividing by the temperature overflows float32.
_TOKENS_BETWEEN_END_CHECKS = 8  # Asking a GPU whether all have ended makes it wait.

Tokens = tuple[int, ...]


@dataclass(frozen=True)
class Sampling:
    top_k: int
    temperature: float

    @property
    def greedy(self) -> bool:
        return self.top_k == 1 or self.temperature < _COLDEST

    def pick(self, logits: torch.Tensor, draws: torch.Tensor) -> torch.Tensor:
        """The token at which the cumulative probability passes each draw from [0, 1)."""
        if self.greedy:
            return logits.argmax(-1)
        best, tokens = logits.topk(min(self.top_k, logits.shape[-1]))
        best = best.float()
        cumulative = ((best - best[..., :1]) / self.temperature).exp().cumsum(-1)
        passed = cumulative[..., :-1] < draws[..., None] * cumulative[..., -1:]
        return tokens.gather(-1, passed.sum(-1, keepdim=True)).squeeze(-1)


def draws_for(seeds: Sequence[Sequence[int]], start: int, length: int, count: int) -> torch.Tensor:
    """(length, prompts, count). Each depends on its seed, position and fork's index alone."""
    draws = [
        [np.random.default_rng([position, *seed]).random(count, np.float32) for seed in seeds]
        for position in range(start, start + length)
    ]
    return torch.from_numpy(np.array(draws))


def sample(
    model: LanguageModel, forks: Forks, sampling: Sampling, draws: torch.Tensor
) -> list[list[Tokens]]:
    """For each prompt and fork, a token a draw, up to and including an end token."""
    length, _, count = draws.shape
    draws = draws.to(model.model.device)
    ends = torch.tensor(list(model.end_tokens), dtype=torch.long, device=draws.device)
    drawn: list[torch.Tensor] = []
    for position in range(length):
        logits = forks.extend(drawn[-1]) if drawn else forks.fork(count)
        drawn.append(sampling.pick(logits[..., : model.usable_tokens], draws[position]))
        due = len(drawn) % _TOKENS_BETWEEN_END_CHECKS == 0 and length - len(drawn) > 2
        if due and torch.isin(torch.stack(drawn), ends).any(0).all():
            break
    rows = torch.stack(drawn, -1).tolist()
    return [[_until_end(tokens, model.end_tokens) for tokens in own] for own in rows]


def _until_end(tokens: list[int], ends: frozenset[int]) -> Tokens:
    last = next((index for index, token in enumerate(tokens) if token in ends), len(tokens))
    return tuple(tokens[: last + 1])
