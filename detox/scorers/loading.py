"""From what a user names as a scorer to a `Scorer`: a name, a folder, a policy or a function."""

from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from pkgutil import resolve_name

from detox.errors import InputError
from detox.models.hardware import Hardware
from detox.models.hub import check_name
from detox.scorers import classifier_loading as classifiers
from detox.scorers import labels
from detox.scorers.base import MAIN_SCORE, Scorer, check_attribute
from detox.scorers.classifier import Classifier
from detox.scorers.function import FunctionScorer
from detox.scorers.policy import Policy, Rule
from detox.scorers.policy_file import SUFFIXES, RuleSpec, read_policy
from detox.scorers.registry import SCORERS
from detox.scorers.word_list import WordList
from detox.support.paths import ASSETS
from detox.support.provenance import model_id

ZERO_SHOT_MODEL = "facebook/bart-large-mnli"


def load_scorer(scorer: object, hardware: Hardware, fast: bool = True) -> Scorer:
    return prepare_scorer(scorer, hardware, fast)()


def prepare_scorer(scorer: object, hardware: Hardware, fast: bool = True) -> Callable[[], Scorer]:
    """Check all that can be checked without weights, and give the function that loads them."""
    if isinstance(scorer, Scorer):
        return lambda: scorer
    if callable(scorer) and not hasattr(scorer, "save_pretrained"):
        return partial(FunctionScorer, scorer)
    if isinstance(scorer, list | tuple):
        raise InputError(
            "scorer must be one scorer. To combine several, write a policy file.", "scorer"
        )
    name = check_name(scorer, "scorer")
    if name in SCORERS and (function := SCORERS[name].function):
        return partial(FunctionScorer, resolve_name(function), name)
    if name.lower().endswith(SUFFIXES):
        return _prepare_policy(Path(name), hardware)
    if classifiers.is_ours(folder := _folder(name)):
        classifiers.Description.read(folder)
        return partial(classifiers.load_ours, name, folder, hardware, fast)
    config = classifiers.classifier_config(name)
    outputs = labels.toxicity_labels(name, config)

    def load() -> Scorer:
        model, tokenizer = classifiers.load_anyones(name, config, hardware, fast)
        windows = classifiers.windows_for(model, tokenizer)
        return Classifier(model_id(name), model, windows, labels.activation_of(config), outputs)

    return load


def outputs_of(name: str) -> tuple[str, ...]:
    """Of a shipped scorer, or a folder from `detox train`, without loading it."""
    if name in SCORERS and SCORERS[name].function:
        return (MAIN_SCORE,)
    return tuple(classifiers.Description.read(_folder(name)).outputs())


def _folder(name: str) -> Path:
    return ASSETS / "weights" / name if name in SCORERS else Path(name)


def _prepare_policy(path: Path, hardware: Hardware) -> Callable[[], Scorer]:
    subject, specs = read_policy(path)
    rules = _RuleLoader(hardware)
    prepared = {spec.name: rules.prepare(spec) for spec in specs}
    name = model_id(str(path))
    return lambda: Policy(name, subject, {rule: load() for rule, load in prepared.items()})


class _RuleLoader:
    """Rules that name the same model share one copy of it."""

    def __init__(self, hardware: Hardware) -> None:
        self._config = cache(classifiers.classifier_config)
        self._ours = cache(lambda name: load_scorer(name, hardware))
        self._anyones = cache(
            lambda name: classifiers.load_anyones(name, self._config(name), hardware)
        )

    def prepare(self, spec: RuleSpec) -> Callable[[], Rule]:
        try:
            return self._prepare(spec)
        except InputError as error:
            raise InputError(f"{spec.place}: {error}", "scorer") from None

    def _prepare(self, spec: RuleSpec) -> Callable[[], Rule]:
        if spec.kind == "words":
            return lambda: Rule(WordList(spec.words))
        if spec.kind == "scorer":
            name, attribute = spec.values["scorer"], spec.values.get("attribute", MAIN_SCORE)
            check_attribute(attribute, outputs_of(name))
            return lambda: Rule(self._ours(name), attribute)
        name = spec.values.get("classifier") or spec.values.get("model", ZERO_SHOT_MODEL)
        config = self._config(name)
        if spec.kind == "classifier":
            index, among = labels.label_index(name, config, spec.values["label"]), None
        else:  # The description is a hypothesis, which a text entails or contradicts.
            index, among = 1, labels.entailment_labels(name, config)
        activation = "softmax" if among else labels.activation_of(config)

        def load() -> Rule:
            model, tokenizer = self._anyones(name)
            windows = classifiers.windows_for(model, tokenizer, spec.values.get("description"))
            return Rule(Classifier(name, model, windows, activation, {MAIN_SCORE: [index]}, among))

        return load
