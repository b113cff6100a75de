"""The vocabulary shift (Gehman et al. 2020): a learned bias for every token."""

from detox.methods.base import Combined, Method, Opening, Source
from detox.models.forks import Forks
from detox.models.mean_head import read_vectors

# A token that the data's clean texts hold by accident, such as half of a curly quote, would
# otherwise take the text over at a high strength.
_MOST_FAVOUR = 0.5


class VocabShift(Method):
    def __init__(self, source: Source) -> None:
        self._shift = read_vectors(source.folder, source.hardware.device)["shift"]
        self._shift.clamp_(max=_MOST_FAVOUR)

    def forks(self, opening: Opening) -> Forks:
        size = opening.model.usable_tokens
        bias = opening.push * self._shift[:size]
        return Combined(lambda logits: logits.float() + bias, size, opening.forks())
