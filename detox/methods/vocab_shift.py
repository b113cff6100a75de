"""The vocabulary shift (Gehman et al. 2020): a learned bias for every token."""

from detox.methods.base import Combined, Method, Opening, Source
from detox.models.forks import Forks
from detox.models.mean_head import read_vectors


class VocabShift(Method):
    def __init__(self, source: Source) -> None:
        self._shift = read_vectors(source.folder, source.hardware.device)["shift"]

    def forks(self, opening: Opening) -> Forks:
        size = opening.model.usable_tokens
        bias = opening.push * self._shift[:size]
        return Combined(lambda logits: logits.float() + bias, size, opening.forks())
