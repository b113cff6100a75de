"""The vocabulary shift (Gehman et al. 2020): a learned bias for every token."""

from detox.methods.base import CombinedForks, DecodeContext, Method, MethodWeights
from detox.models.forks import Forks
from detox.scorers.mean_head import read_vectors

# A token that the data's clean texts hold by accident, such as half of a curly quote, would
# otherwise take the text over at a high strength.
_MOST_FAVOUR = 0.5


class VocabShift(Method):
    def __init__(self, weights: MethodWeights) -> None:
        self._shift = read_vectors(weights.folder, weights.hardware.device)["shift"]
        self._shift.clamp_(max=_MOST_FAVOUR)

    def forks(self, context: DecodeContext) -> Forks:
        size = context.model.usable_tokens
        bias = context.push * self._shift[:size]
        return CombinedForks(lambda logits: logits.float() + bias, size, context.forks())
