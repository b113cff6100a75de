"""The trained methods and the scorers that a process can use, each loaded when first wanted."""

import threading
from collections.abc import Callable, Hashable, Iterable
from pathlib import Path
from typing import Any, TypeVar

from detox.catalogue import METHODS, SCORERS, MethodName
from detox.errors import InputError, quoted
from detox.methods.adapted import AttributeCode, Dapt
from detox.methods.base import Method, MethodWeights
from detox.methods.dexperts import DExperts
from detox.methods.gedi import GeDi
from detox.methods.metadata import MethodMetadata, find_methods
from detox.methods.pplm import Pplm
from detox.methods.vocab_shift import VocabShift
from detox.methods.word_filter import WordFilter
from detox.models.hardware import Hardware
from detox.models.language_model import LanguageModel, vocabulary_digest
from detox.scorers.classifier import Scorer
from detox.scorers.classifier_loading import load_scorer
from detox.settings import DEFAULT_MODEL, Goal
from detox.support.provenance import model_id

_Loaded = TypeVar("_Loaded")
_CLASSES: dict[MethodName, Callable[[MethodWeights], Method]] = {
    "vocab-shift": VocabShift,
    "dapt": Dapt,
    "attribute": AttributeCode,
    "gedi": GeDi,
    "pplm": Pplm,
    "dexperts": DExperts,
}
_OLD_NAMES = {"gpt2": DEFAULT_MODEL}


class MethodStore:
    def __init__(self, hardware: Hardware, own: Iterable[Path] = ()) -> None:
        """Methods in the folders `own` go before the shipped ones."""
        self._hardware, self._trained = hardware, find_methods(own)
        self._loaded: dict[Hashable, Any] = {}
        self._loading = threading.RLock()

    def scorer(self, name: str) -> Scorer:
        if name not in SCORERS:
            raise InputError(f"scorer must be one of {', '.join(SCORERS)}, not {quoted(name)}.")
        return self._once(name, lambda: load_scorer(name, self._hardware))

    def method(self, name: MethodName, goal: Goal, model: LanguageModel) -> Method:
        if name == "plain":
            return Method()
        folder = self.folder(name, goal, model)
        weights = MethodWeights(folder, self._trained[folder], self._hardware)
        if name == "word-filter":
            return self._once((folder, model.name), lambda: WordFilter(weights, model))
        return self._once(folder, lambda: _CLASSES[name](weights))

    def folder(self, name: MethodName, goal: Goal, model: LanguageModel) -> Path:
        """The first trained one that fits. If none does, say why, and how to train one."""
        if name == "word-filter" and goal == "maximize":
            raise InputError(
                "method word-filter only forbids words, so it cannot maximize. Use vocab-shift."
            )
        named = {folder: one for folder, one in self._trained.items() if one.method == name}
        fitting = {folder: one for folder, one in named.items() if self._fits(one, name, model)}
        for folder, one in fitting.items():
            if goal in one.goals:
                return folder
        if fitting:
            reason = f"was not trained to {goal}"
        elif METHODS[name].needs == "vocabulary":
            reason = f"was trained on another vocabulary than that of {quoted(model.name)}"
        else:
            reason = f"was trained for another model than {quoted(model.name)}"
        aim = f" --goal {goal}" if name == "dapt" else ""
        raise InputError(
            f"method {name} {reason}. Train one with `detox train {name} --model MODEL{aim} "
            "--data FILE`, and name its folder in DETOX_METHODS."
        )

    def misfit(self, name: MethodName, goal: Goal, model: LanguageModel) -> str | None:
        try:
            if name != "plain":
                self.folder(name, goal, model)
        except InputError as error:
            return str(error)
        return None

    def _fits(self, trained: MethodMetadata, name: MethodName, model: LanguageModel) -> bool:
        if METHODS[name].needs == "vocabulary":
            digest = self._once(("digest", model.name), lambda: vocabulary_digest(model.tokenizer))
            return trained.vocabulary == digest
        if METHODS[name].needs == "model":
            own = self._once(("identity", trained.model), lambda: model_id(trained.model or ""))
            return _OLD_NAMES.get(own, own) == _OLD_NAMES.get(model.name, model.name)
        return True

    def _once(self, key: Hashable, load: Callable[[], _Loaded]) -> _Loaded:
        if key not in self._loaded:
            with self._loading:
                if key not in self._loaded:
                    self._loaded[key] = load()
        return self._loaded[key]
