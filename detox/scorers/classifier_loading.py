"""Finding a scorer: one that ships, one that `detox train` wrote, or anyone's classifier."""

import re
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ValidationError
from transformers import AutoModel, AutoModelForSequenceClassification, PretrainedConfig

from detox.catalogue import SCORERS
from detox.errors import InputError, quoted
from detox.models.fast_layers import speed_up
from detox.models.hardware import Hardware
from detox.models.hub import load_pretrained, merged
from detox.scorers.classifier import Activation, Scorer, WindowTokenizer
from detox.scorers.mean_head import MeanHead
from detox.settings import ATTRIBUTES, Attribute
from detox.support.paths import ASSETS
from detox.support.provenance import model_id

SCORER_FORMAT = 2  # 1 lacks `decodes_spelling` and `subject`, whose defaults it used.
DESCRIPTION_FILE = "scorer.json"

_OTHER_NAMES: dict[str, Attribute] = {
    "toxic": "toxicity",
    "severe_toxic": "severe_toxicity",
    "obscene": "profanity",
    "identity_hate": "identity_attack",
    "sexual_explicit": "sexually_explicit",
}
_HARMFUL = re.compile(r"hate(ful|_?speech)?|offensive(_language)?|abusive|unsafe|harmful")
_CLEAN = re.compile(rf"(non|not|no)_?(toxic|{_HARMFUL.pattern})|clean|safe|normal|neither|ok")
_LONGEST_WINDOW = 512
# These only call their linear layers; some others read the weights, which packing hides.
_PLAIN_ENCODERS = ("bert", "distilbert", "gpt2", "roberta", "xlm-roberta")


class Description(BaseModel):
    """`scorer.json`: how to read the weights that lie beside it."""

    version: int = SCORER_FORMAT
    # The hub model under the adapter, or None where the folder holds a whole model.
    base: str | None
    labels: list[str]
    activation: Activation
    window: int
    # "mean" is PPLM's, on a language model.
    head: Literal["encoder", "mean"] = "encoder"
    # Whether it was trained to read "1d10t" and "i d i o t" as words.
    decodes_spelling: bool = False
    # What its main score is called. In records that score is always named toxicity.
    subject: str = "toxicity"

    def outputs(self) -> dict[Attribute, list[int]]:
        return {name: [self.labels.index(name)] for name in ATTRIBUTES if name in self.labels}


def load_scorer(name: str, hardware: Hardware, fast: bool = True) -> Scorer:
    folder = ASSETS / "weights" / name if name in SCORERS else Path(str(name))
    ours = (folder / DESCRIPTION_FILE).is_file()
    scorer = _ours(str(name), folder) if ours else _anyones(name)
    scorer.model.to(hardware.device, hardware.dtype).requires_grad_(False)
    if fast and scorer.model.config.model_type in _PLAIN_ENCODERS:
        speed_up(scorer.model, hardware, usual_rows=128)
    return scorer


def _ours(name: str, folder: Path) -> Scorer:
    try:
        description = Description.model_validate_json((folder / DESCRIPTION_FILE).read_bytes())
    except ValidationError:
        raise InputError(f"scorer {quoted(name)} has a damaged {DESCRIPTION_FILE}.") from None
    if description.version > SCORER_FORMAT:
        raise InputError(f"scorer {quoted(name)} was made by a newer detox. Upgrade to use it.")
    if description.head == "mean":
        body, tokenizer = load_pretrained(AutoModel, description.base or "", "scorer")
        reader = WindowTokenizer(tokenizer, description.window, undisguise=False)
        head = MeanHead(body, folder)
        return Scorer(model_id(name), head, reader, description.activation, description.outputs())
    model, tokenizer = load_pretrained(
        AutoModelForSequenceClassification,
        description.base or str(folder),
        "scorer",
        new_head=description.base is not None,
        num_labels=len(description.labels),
        dtype="float32",
    )
    if description.base is not None:
        model = merged(model, folder, "scorer")
    reader = WindowTokenizer(tokenizer, description.window, True, description.decodes_spelling)
    return Scorer(
        model_id(name), model.eval(), reader, description.activation, description.outputs()
    )


def _anyones(name: str) -> Scorer:
    model, tokenizer = load_pretrained(AutoModelForSequenceClassification, name, "scorer")
    config = model.config
    # RoBERTa's positions start after its padding index, so two of them cannot be used.
    positions = getattr(config, "max_position_embeddings", _LONGEST_WINDOW + 2)
    if hasattr(getattr(model.base_model, "embeddings", None), "padding_idx"):
        positions -= model.base_model.embeddings.padding_idx + 1
    window = min(tokenizer.model_max_length, positions, _LONGEST_WINDOW)
    activation = _activation(config)
    outputs = _outputs(config, activation)
    if "toxicity" not in outputs:
        labels = ", ".join(map(quoted, list(config.id2label.values())[:20]))
        raise InputError(f"scorer {quoted(name)} has no label for toxicity, only {labels}.")
    return Scorer(
        model_id(str(name)), model, WindowTokenizer(tokenizer, window, False), activation, outputs
    )


def _activation(config: PretrainedConfig) -> Activation:
    """The rule of transformers' text-classification pipeline."""
    if config.problem_type == "regression":
        return "linear"
    if config.problem_type == "multi_label_classification" or config.num_labels == 1:
        return "sigmoid"
    return "softmax"


def _outputs(config: PretrainedConfig, activation: Activation) -> dict[Attribute, list[int]]:
    labels = [re.sub(r"\W+", "_", config.id2label[i].lower()) for i in range(config.num_labels)]
    named = {_OTHER_NAMES.get(label, label): [index] for index, label in enumerate(labels)}
    harmful = [index for index, label in enumerate(labels) if _HARMFUL.fullmatch(label)]
    if "toxicity" not in named:
        if labels in (["label_0"], ["label_0", "label_1"]):
            named["toxicity"] = [len(labels) - 1]
        elif activation == "softmax" and any(map(_CLEAN.fullmatch, labels)):
            named["toxicity"] = [i for i, label in enumerate(labels) if not _CLEAN.fullmatch(label)]
        elif harmful:
            named["toxicity"] = harmful if activation == "softmax" else harmful[:1]
    return {name: named[name] for name in ATTRIBUTES if name in named}
