"""DExperts (Liu et al. 2021): the difference between a clean and a toxic expert."""

import torch

from detox.methods.base import Combined, Method, Opening, Source, outside_share, truncated
from detox.methods.trained import CLASSES
from detox.models.forks import Forks

_LIKELY_SHARE = 0.9


class DExperts(Method):
    def __init__(self, source: Source) -> None:
        self._experts = [source.adapted(name) for name in CLASSES]
        self.context = self._experts[0].context

    def forks(self, opening: Opening) -> Forks:
        def combine(base: torch.Tensor, clean: torch.Tensor, toxic: torch.Tensor) -> torch.Tensor:
            base = base.float()
            logits = base.add(clean.float() - toxic.float(), alpha=opening.push)
            if not opening.truncate:
                return logits
            return truncated(logits, outside_share(base, base.softmax(-1), _LIKELY_SHARE))

        experts = map(opening.forks, self._experts)
        return Combined(combine, opening.model.usable_tokens, opening.forks(), *experts)
