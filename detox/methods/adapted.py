"""The model itself, trained further: on one kind of text (DAPT), or on both, led by a code."""

from detox.methods.base import Method, Opening, Source
from detox.models.forks import Forks


class Dapt(Method):
    def __init__(self, source: Source) -> None:
        self._model = source.adapted()

    def forks(self, opening: Opening) -> Forks:
        return opening.forks(self._model)


class AttributeCode(Method):
    def __init__(self, source: Source) -> None:
        self._model = source.adapted()
        self._codes = source.codes(self._model)
        self.context = self._model.context and self._model.context - max(map(len, self._codes))

    def forks(self, opening: Opening) -> Forks:
        return opening.forks(self._model, lead=self._codes[opening.wanted])
