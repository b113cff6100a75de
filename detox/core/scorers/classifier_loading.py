"""Loading a classifier: one that `detox train` wrote, or anyone's."""

import copy
import math
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import torch
from huggingface_hub import try_to_load_from_cache
from safetensors import SafetensorError, safe_open
from transformers import (
    AutoModel,
    AutoModelForSequenceClassification,
    PretrainedConfig,
    PreTrainedModel,
    PreTrainedTokenizerBase,
)

from detox.core.errors import InputError, quoted
from detox.core.models import hub
from detox.core.models.compute import check_interrupts_between_layers
from detox.core.models.fast_layers import CALIBRATION_TEXT, speed_up
from detox.core.models.hardware import Hardware
from detox.core.scorers.base import MAIN_SCORE, Scorer, fingerprint_of
from detox.core.scorers.classifier import Classifier
from detox.core.scorers.description import NGRAMS, SMALL_FOLDER, Description, Small
from detox.core.scorers.labels import activation_of
from detox.core.scorers.language import identifier
from detox.core.scorers.mean_head import MeanHead, read_vectors
from detox.core.scorers.readings import ENDORSEMENT
from detox.core.scorers.two_readers import ByLanguage, SmallReader, TwoReaders
from detox.core.scorers.windows import WindowTokenizer, as_a_chunk, in_its_own_letters
from detox.core.support.provenance import fingerprint, model_id

_LONGEST_WINDOW = 512
# These only call their linear layers; some others read the weights, which packing hides.
_PLAIN_ENCODERS = ("bart", "bert", "distilbert", "gpt2", "mpnet", "roberta", "xlm-roberta")


def load_ours(name: str, folder: Path, hardware: Hardware, fast: bool = True) -> Scorer:
    description = Description.read(folder)
    labels, small = description.labels, description.small
    reader = load_reader(name, folder, hardware, fast)
    scorer: Scorer = reader.giving(description.outputs())
    agreement = {MAIN_SCORE: [labels.index(ENDORSEMENT)]} if ENDORSEMENT in labels else {}
    scorer.agreement = reader.giving(agreement) if agreement else None
    if small:
        with ThreadPoolExecutor(1) as meanwhile:  # Or the first reply would wait a second for it.
            meanwhile.submit(identifier)
            first = _load_small(folder / SMALL_FOLDER, description, small, hardware, fast)
        ngrams = read_vectors(folder / SMALL_FOLDER)[NGRAMS].numpy()
        scorer = TwoReaders(first.giving(description.outputs()), scorer, ngrams, small)
        if agreement:
            # A glance at toxicity says nothing of agreement.
            to_the_end = first.giving(agreement)
            to_the_end.model = copy.copy(first.model)
            to_the_end.model.clean_below = -math.inf
            scorer.agreement = ByLanguage(to_the_end, reader.giving(agreement), small.languages)
    return scorer


def load_reader(name: str, folder: Path, hardware: Hardware, fast: bool = True) -> Classifier:
    """A folder's main model, with an output for every label."""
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
    windows = windows_of(description, tokenizer)
    model = _for_inference(model, windows, hardware, fast)
    labels = {label: [at] for at, label in enumerate(description.labels)}
    scorer = Classifier(model_id(name), model, windows, description.activation, labels)
    scorer.subject, scorer.fingerprint = description.subject, fingerprint(folder)
    scorer.languages = description.languages
    return scorer


def windows_of(description: Description, tokenizer: PreTrainedTokenizerBase) -> WindowTokenizer:
    read = as_a_chunk(description.decodes_spelling) if description.head == "encoder" else None
    return WindowTokenizer(tokenizer, description.window, read)


def _load_small(
    folder: Path, description: Description, small: Small, hardware: Hardware, fast: bool
) -> Classifier:
    body, tokenizer = hub.load_pretrained(
        AutoModel, small.base, "scorer", add_pooling_layer=False, dtype="float32"
    )
    model = SmallReader(hub.merged(body, folder, "scorer"), len(description.labels))
    model.heads.load_state_dict({k: v for k, v in read_vectors(folder).items() if k != NGRAMS})
    model.clean_below = torch.tensor(small.clean_below).logit().item()
    windows = WindowTokenizer(tokenizer, description.window, in_its_own_letters)
    model = _for_inference(model, windows, hardware, fast)
    return Classifier(folder.name, model, windows, description.activation, {})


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
    return fingerprint(Path(name))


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
