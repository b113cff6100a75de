"""Loading a classifier: one that `detox train` wrote, or anyone's."""

import hashlib
import json
from collections.abc import Sequence
from pathlib import Path
from typing import Literal

from huggingface_hub import try_to_load_from_cache
from pydantic import BaseModel, ValidationError
from safetensors import SafetensorError, safe_open
from transformers import (
    AutoModel,
    AutoModelForSequenceClassification,
    PretrainedConfig,
    PreTrainedModel,
    PreTrainedTokenizerBase,
)

from detox.errors import InputError, quoted
from detox.models import hub
from detox.models.compute import check_interrupts_between_layers
from detox.models.fast_layers import CALIBRATION_TEXT, speed_up
from detox.models.hardware import Hardware
from detox.scorers.base import fingerprint_of
from detox.scorers.classifier import Activation, Classifier
from detox.scorers.labels import activation_of
from detox.scorers.mean_head import MeanHead
from detox.scorers.windows import WindowTokenizer, as_a_chunk
from detox.settings import ATTRIBUTES
from detox.support.provenance import model_id

SCORER_FORMAT = 2  # 1 lacks `decodes_spelling` and `subject`, whose defaults it used.
DESCRIPTION_FILE = "scorer.json"

_LONGEST_WINDOW = 512
# These only call their linear layers; some others read the weights, which packing hides.
_PLAIN_ENCODERS = ("bart", "bert", "distilbert", "gpt2", "mpnet", "roberta", "xlm-roberta")


class Description(BaseModel):
    """`scorer.json`: how to read the weights that lie beside it."""

    version: int = SCORER_FORMAT
    # The hub model under the adapter, or None where the folder holds a whole model.
    base: str | None
    labels: list[str]
    activation: Activation
    window: int
    # "mean" is a linear head on the mean hidden state of a language model or an encoder.
    head: Literal["encoder", "mean"] = "encoder"
    # Whether it was trained to read "1d10t" and "i d i o t" as words.
    decodes_spelling: bool = False
    # What its main score is called. In records that score is always named toxicity.
    subject: str = "toxicity"

    @classmethod
    def read(cls, folder: Path) -> "Description":
        name = quoted(folder.name)
        try:
            description = cls.model_validate_json((folder / DESCRIPTION_FILE).read_bytes())
        except (OSError, ValidationError):
            problem = (
                f"has a missing or damaged {DESCRIPTION_FILE}, which `detox train` wrote there"
            )
            raise InputError(f"scorer {name} {problem}.", "scorer") from None
        if description.version > SCORER_FORMAT:
            raise InputError(
                f"scorer {name} was made by a newer detox. Upgrade to use it.", "scorer"
            )
        return description

    def outputs(self) -> dict[str, list[int]]:
        return {name: [self.labels.index(name)] for name in ATTRIBUTES if name in self.labels}

    def windows(self, tokenizer: PreTrainedTokenizerBase) -> WindowTokenizer:
        read = as_a_chunk(self.decodes_spelling) if self.head == "encoder" else None
        return WindowTokenizer(tokenizer, self.window, read)


def is_ours(folder: Path) -> bool:
    """Even with its description lost: read as anyone's classifier, it would give wrong scores."""
    try:
        command = json.loads((folder / "provenance.json").read_bytes())["command"]
    except (OSError, ValueError, KeyError, TypeError):
        command = ""
    return (folder / DESCRIPTION_FILE).is_file() or str(command).startswith("detox")


def load_ours(name: str, folder: Path, hardware: Hardware, fast: bool = True) -> Classifier:
    description = Description.read(folder)
    if description.head == "mean":
        body, tokenizer = hub.load_pretrained(AutoModel, description.base or "", "scorer")
        model = MeanHead(body, folder)
    else:
        model, tokenizer = hub.load_pretrained(
            AutoModelForSequenceClassification,
            description.base or str(folder),
            "scorer",
            new_head=description.base is not None,
            num_labels=len(description.labels),
            dtype="float32",
        )
        model = model if description.base is None else hub.merged(model, folder, "scorer")
    windows = description.windows(tokenizer)
    model = _for_inference(model, windows, hardware, fast)
    scorer = Classifier(
        model_id(name), model, windows, description.activation, description.outputs()
    )
    scorer.subject, scorer.fingerprint = description.subject, _fingerprint(str(folder))
    scorer.english_only = "multilingual" not in str(description.base) and "xlm" not in str(
        description.base
    )
    return scorer


def classifier_config(name: str) -> PretrainedConfig:
    """Enough to check its labels, before its weights are downloaded."""
    base = hub.adapter_base(name, "scorer")
    if base is None or Path(name, "config.json").is_file():
        return hub.load_config(name, "scorer")
    # peft saves no labels, but the shape of its new head tells how many there are.
    config = hub.load_config(base, "scorer")
    if (count := _outputs_of_head(Path(name))) and count != config.num_labels:
        config.num_labels = count
    return config


def load_classifier(
    name: str,
    config: PretrainedConfig,
    outputs: dict[str, list[int]],
    hardware: Hardware,
    fast: bool = True,
) -> Classifier:
    model, tokenizer = _load_anyones(name, config, hardware, fast)
    windows = _windows_for(model, tokenizer)
    scorer = Classifier(model_id(name), model, windows, activation_of(config), outputs)
    scorer.subject, scorer.fingerprint = next(iter(outputs)), _fingerprint(name)
    return scorer


def load_entailment(
    name: str,
    config: PretrainedConfig,
    no_and_yes: list[int],
    descriptions: Sequence[str],
    hardware: Hardware,
) -> Classifier:
    """Has an output for each description: a hypothesis, which a text entails or contradicts."""
    model, tokenizer = _load_anyones(name, config, hardware)
    windows = _windows_for(model, tokenizer, descriptions)
    scorer = Classifier(model_id(name), model, windows, "softmax", {"entails": [1]}, no_and_yes)
    scorer.outputs, scorer.subject = tuple(descriptions), "description"
    scorer.fingerprint = _fingerprint(name)
    return scorer


def _fingerprint(name: str) -> str | None:
    """Of a folder's files, or of the revision that the hub served."""
    if not Path(name).is_dir():
        config = try_to_load_from_cache(name, "config.json")
        return fingerprint_of(name, Path(config).parent.name if isinstance(config, str) else None)
    digests = []
    for path in sorted(filter(Path.is_file, Path(name).iterdir())):
        with path.open("rb") as file:
            digests.append(hashlib.file_digest(file, "sha256").hexdigest())
    return fingerprint_of(*digests)


def _load_anyones(
    name: str, config: PretrainedConfig, hardware: Hardware, fast: bool = True
) -> tuple[PreTrainedModel, PreTrainedTokenizerBase]:
    base = hub.adapter_base(name, "scorer")
    new_head = bool(base and _outputs_of_head(Path(name)))
    kind = AutoModelForSequenceClassification
    options = {"config": config, "new_head": new_head, "dtype": "float32" if base else "auto"}
    hardware = hardware.for_checkpoint(config.dtype)
    model = hub.load_weights(kind, base or name, "scorer", **options)
    has_own_tokenizer = Path(name, "tokenizer_config.json").is_file()
    tokenizer = hub.load_tokenizer(name if has_own_tokenizer else base or name, "scorer")
    model = hub.merged(model, Path(name), "scorer") if base else model
    return _for_inference(model, _windows_for(model, tokenizer), hardware, fast), tokenizer


def _windows_for(
    model: PreTrainedModel, tokenizer: PreTrainedTokenizerBase, second_texts: Sequence[str] = ()
) -> WindowTokenizer:
    positions = getattr(model.config, "max_position_embeddings", None) or -1
    # RoBERTa's positions start after its padding index, so two of them cannot be used.
    if hasattr(getattr(model.base_model, "embeddings", None), "padding_idx"):
        positions -= (model.base_model.embeddings.padding_idx or 0) + 1
    limits = (tokenizer.model_max_length, positions, _LONGEST_WINDOW)
    window = min(limit for limit in limits if limit > 0)  # XLNet has no limit, and says -1.
    return WindowTokenizer(
        tokenizer, window, None, second_texts, model.config.get_text_config().vocab_size
    )


def _outputs_of_head(adapter: Path) -> int | None:
    try:
        with safe_open(adapter / "adapter_model.safetensors", "pt") as weights:
            names = [key for key in weights.keys() if "lora_" not in key and key.endswith("weight")]  # noqa: SIM118
            return min((weights.get_slice(key).get_shape()[0] for key in names), default=None)
    except (OSError, SafetensorError):
        raise InputError(
            f"scorer {quoted(adapter.name)} has no whole adapter_model.safetensors.", "scorer"
        ) from None


def _for_inference(
    model: PreTrainedModel, windows: WindowTokenizer, hardware: Hardware, fast: bool
) -> PreTrainedModel:
    model.to(hardware.device, hardware.dtype).eval().requires_grad_(False)
    if fast and model.config.model_type in _PLAIN_ENCODERS:
        sample = windows.batch(windows.windows([CALIBRATION_TEXT])[0][:1], hardware.device)
        speed_up(model, hardware, usual_rows=128, calibrate=lambda: model(**sample))
    if hardware.device.type == "cpu":
        check_interrupts_between_layers(model)
    return model
