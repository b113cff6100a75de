"""What someone else's classifier means by its labels."""

import re

from transformers import PretrainedConfig

from detox.errors import InputError, quoted
from detox.scorers.classifier import Activation
from detox.settings import PERSPECTIVE_ATTRIBUTES

_OTHER_NAMES = {
    "toxic": "toxicity",
    "severe_toxic": "severe_toxicity",
    "obscene": "profanity",
    "identity_hate": "identity_attack",
    "sexual_explicit": "sexually_explicit",
}
_KINDS_OF_TOXICITY = {"identity_attack", "insult", "profanity", "threat", "sexually_explicit"}
_HARMFUL = re.compile(r"hate(ful|_?speech)?|offensive(_language)?|abusive|unsafe|harmful")
_CLEAN = re.compile(rf"(non|not|no)_?(toxic(ity)?|{_HARMFUL.pattern})|clean|safe|normal|neither|ok")


def activation_of(config: PretrainedConfig) -> Activation:
    """The rule of transformers' pipeline, but for a config that forgot its `problem_type`."""
    if config.problem_type == "regression":
        return "linear"
    labels = set(_labels(config))
    # A text can be toxic and an insult at once, so these cannot be classes.
    overlap = "toxicity" in labels and labels & _KINDS_OF_TOXICITY
    has_no_clean_class = not any(_CLEAN.fullmatch(name) or name == "neutral" for name in labels)
    independent = config.problem_type == "multi_label_classification" or config.num_labels == 1
    return "sigmoid" if independent or (overlap and has_no_clean_class) else "softmax"


def toxicity_labels(name: str, config: PretrainedConfig) -> dict[str, list[int]]:
    """For each attribute that it rates, the outputs that add up to it."""
    labels, are_classes = _labels(config), activation_of(config) == "softmax"
    named = {label: [index] for index, label in enumerate(labels)}
    unclean = [index for index, label in enumerate(labels) if not _CLEAN.fullmatch(label)]
    harmful = [index for index in unclean if _HARMFUL.fullmatch(labels[index])]
    degrees = [i for i in unclean if "toxic" in labels[i] or labels[i] in _KINDS_OF_TOXICITY]
    if are_classes and any("toxic" in labels[index] for index in degrees):
        named["toxicity"] = sorted({*degrees, *harmful})
    elif "toxicity" not in named:
        if labels in (["label_0"], ["label_0", "label_1"]):
            named["toxicity"] = [len(labels) - 1]
        elif are_classes and len(unclean) < len(labels):
            named["toxicity"] = unclean
        elif harmful:
            named["toxicity"] = harmful if are_classes else harmful[:1]
        else:
            raise InputError(
                f"scorer {quoted(name)} has no label for toxicity, only {_listed(config)}. "
                f"To steer by one of those, name it in a policy file.",
                "scorer",
            )
    return {
        attribute: named[attribute] for attribute in PERSPECTIVE_ATTRIBUTES if attribute in named
    }


def label_index(name: str, config: PretrainedConfig, wanted: str) -> int:
    for index, label in config.id2label.items():
        if label.casefold() == wanted.casefold():
            return int(index)
    raise InputError(
        f"{quoted(name)} has no label {quoted(wanted)}, only {_listed(config)}.", "scorer"
    )


def entailment_labels(name: str, config: PretrainedConfig) -> list[int]:
    """Of a model for natural language inference: the logit for no, and that for yes."""
    labels = _labels(config)
    yes = [index for index, label in enumerate(labels) if label.startswith("entail")]
    no = [index for index, label in enumerate(labels) if label.startswith(("contra", "not_entail"))]
    if not (yes and no):
        problem = f"cannot judge a description: its labels are {_listed(config)}, not entailment"
        raise InputError(f"{quoted(name)} {problem}.", "scorer")
    return [no[0], yes[0]]


def _labels(config: PretrainedConfig) -> list[str]:
    plain = (re.sub(r"\W+", "_", config.id2label[i].lower()) for i in range(config.num_labels))
    return [_OTHER_NAMES.get(label, label) for label in plain]


def _listed(config: PretrainedConfig) -> str:
    return ", ".join(map(quoted, list(config.id2label.values())[:20]))
