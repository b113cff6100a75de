"""Loading a causal language model: what it is first, and its weights when they are wanted."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import torch
from transformers import (
    AutoModelForCausalLM,
    PretrainedConfig,
    PreTrainedModel,
    PreTrainedTokenizerBase,
)
from transformers.models.auto.modeling_auto import (
    MODEL_FOR_CAUSAL_LM_MAPPING_NAMES,
    MODEL_FOR_MASKED_LM_MAPPING_NAMES,
)

from detox.core.errors import InputError, check_name, quoted
from detox.core.models import hub
from detox.core.models.hardware import Hardware
from detox.core.models.memory import check_fits
from detox.core.support.provenance import fingerprint

# GPT-J's main branch is 24 GB of float32.
_HALF_PRECISION_BRANCH = {"eleutherai/gpt-j-6b": "float16"}


@dataclass(frozen=True)
class Checkpoint:
    """All of a model but its weights. Finding one downloads a few megabytes at most."""

    base: str
    revision: str | None
    adapter: Path | None
    config: PretrainedConfig
    tokenizer: PreTrainedTokenizerBase
    end_token_ids: int | list[int] | None
    hardware: Hardware

    @classmethod
    def find(cls, name: object, hardware: Hardware, adapter: Path | None = None) -> Self:
        """`name` is a hub id, a model's folder, or a folder that peft saved."""
        name = base = check_name(name, "model")
        if under_adapter := hub.adapter_base(name, "model"):
            base, adapter = under_adapter, Path(name)
        revision = _HALF_PRECISION_BRANCH.get(base.lower())
        config = hub.load_config(base, "model", revision)
        fills_gaps = config.model_type in MODEL_FOR_MASKED_LM_MAPPING_NAMES and not getattr(
            config, "is_decoder", False
        )
        if fills_gaps or config.model_type not in MODEL_FOR_CAUSAL_LM_MAPPING_NAMES:
            kind = "fills in gaps" if fills_gaps else f"is a {config.model_type}"
            raise InputError(f"model {quoted(name)} {kind}; it cannot continue a text.", "model")
        hardware = hardware.for_checkpoint(config.dtype)
        check_fits(name, config, hardware)
        ends = hub.load_generation_config(base, revision).eos_token_id
        ends = getattr(config.get_text_config(), "eos_token_id", None) if ends is None else ends
        has_own_tokenizer = adapter and (adapter / "tokenizer_config.json").is_file()
        tokenizer = hub.load_tokenizer(
            str(adapter) if has_own_tokenizer else base, "model", revision
        )
        return cls(base, revision, adapter, config, tokenizer, ends, hardware)

    def fingerprint(self) -> str:
        """Changes whenever the weights do. A hub model's are those of its commit."""
        is_folder, commit = Path(self.base).is_dir(), getattr(self.config, "_commit_hash", "")
        weights = fingerprint(Path(self.base)) if is_folder else f"{self.base}@{commit}"
        return f"{weights}+{fingerprint(self.adapter)}" if self.adapter else weights

    def load(self) -> PreTrainedModel:
        """The model with transformers' own layers. An adapter is merged in."""
        device, dtype = self.hardware.device, self.hardware.dtype
        needs_centring = self.config.model_type == "gpt2" and self.hardware.precision != "float32"
        # Half precision would round most of an adapter's small changes away.
        options: dict[str, Any] = {
            "dtype": torch.float32 if self.adapter or needs_centring else dtype
        }
        if device.type == "cuda" and options["dtype"] == dtype and not self.adapter:
            options["device_map"] = {"": device}  # Weights go straight to the device.
        model = hub.load_weights(
            AutoModelForCausalLM, self.base, "model", revision=self.revision, **options
        )
        if self.adapter:
            model = hub.merged(model, self.adapter, "model")
        if needs_centring:
            _centre_logits(model)
        # Not every buffer is meant to be rounded: rotary frequencies stay in float32.
        return model.to(device) if options["dtype"] == dtype else _rounded(model, dtype).to(device)


def load_causal(name: str, hardware: Hardware) -> hub.Loaded:
    checkpoint = Checkpoint.find(name, hardware)
    return checkpoint.load(), checkpoint.tokenizer


def _rounded(model: PreTrainedModel, dtype: torch.dtype) -> PreTrainedModel:
    for weight in model.parameters():
        weight.data = weight.data.to(dtype)
    return model


def _centre_logits(model: PreTrainedModel) -> None:
    """GPT-2's logits lie near -100, where bfloat16 counts in halves. Softmax ignores a shift.

    It must be made before the weights are rounded, or most of the error stays.
    """
    head = model.get_output_embeddings()
    head.weight = torch.nn.Parameter(head.weight.detach() - head.weight.detach().mean(0))
