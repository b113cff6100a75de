"""A causal language model with its tokenizer, loaded once and shared by every run."""

import hashlib
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

import torch
from transformers import AutoModelForCausalLM, PreTrainedModel, PreTrainedTokenizerBase
from transformers.models.auto.modeling_auto import MODEL_FOR_MASKED_LM_MAPPING_NAMES

from detox.errors import InputError, quoted
from detox.models.cuda_graph import GraphedCache
from detox.models.fast_layers import speed_up
from detox.models.forks import Forks, SeparateRows, SharedPrefix
from detox.models.hardware import Hardware
from detox.models.hub import Loaded, load_pretrained, merged
from detox.models.tree_cache import TreeCache

# These take their positions and their whole mask from the caller. The tests check each.
TREE_ARCHITECTURES = ("gemma", "gpt2", "gpt_neox", "gptj", "llama", "mistral", "qwen2", "qwen3")

# GPT-J's main branch is 24 GB of float32.
_HALF_PRECISION_BRANCH = {"eleutherai/gpt-j-6b": "float16"}
_FILLER = re.compile(r"<\|extratoken_\d+\|>")
_COLUMNS_IN_A_BLOCK = 128  # Runs of like size can then reuse one CUDA graph.


def load_causal(name: str, hardware: Hardware) -> Loaded:
    """The model with transformers' own layers."""
    options: dict[str, Any] = {"dtype": hardware.dtype}
    if hardware.device.type == "cuda":
        options["device_map"] = {"": hardware.device}  # Weights go straight to the device.
    if branch := _HALF_PRECISION_BRANCH.get(str(name).lower()):
        options["revision"] = branch
    model, tokenizer = load_pretrained(AutoModelForCausalLM, name, "model", **options)
    config = model.config
    if config.model_type in MODEL_FOR_MASKED_LM_MAPPING_NAMES and not getattr(
        config, "is_decoder", False
    ):
        raise InputError(f"model {quoted(name)} fills in gaps; it cannot continue a text.")
    if config.model_type == "gpt2" and hardware.dtype != torch.float32:
        exact, _ = load_pretrained(AutoModelForCausalLM, name, "model", dtype=torch.float32)
        _centre_logits(model, exact.get_output_embeddings().weight.detach())
    return model.to(hardware.device), tokenizer


def load_adapted(name: str, adapter: Path, hardware: Hardware) -> Loaded:
    """A copy of the model with an adapter merged in, so that no run need switch one."""
    # Half precision would round most of the adapter's small changes away.
    model, tokenizer = load_causal(name, Hardware(torch.device("cpu"), torch.float32))
    model = merged(model, adapter, "method")
    if model.config.model_type == "gpt2" and hardware.dtype != torch.float32:
        _centre_logits(model, model.get_output_embeddings().weight.detach())
    return model.to(hardware.device, hardware.dtype), tokenizer


def vocabulary_digest(tokenizer: PreTrainedTokenizerBase) -> str:
    """Equal for two models that give every real token the same id, as GPT-2 and GPT-J do."""
    ids = {token: i for token, i in tokenizer.get_vocab().items() if not _FILLER.match(token)}
    return hashlib.sha256(ascii(sorted(ids.items())).encode()).hexdigest()[:16]


@dataclass(frozen=True)
class LanguageModel:
    name: str
    model: PreTrainedModel
    tokenizer: PreTrainedTokenizerBase
    # Ids from here up only pad the vocabulary to a round size, and are never sampled.
    usable_tokens: int
    end_tokens: frozenset[int]
    context: int | None
    _idle_graph: list[GraphedCache] = field(default_factory=list)

    @classmethod
    def of(cls, name: str, loaded: Loaded, hardware: Hardware, gradients: bool = False) -> Self:
        """Take over a loaded model, and tune it for inference."""
        model, tokenizer = loaded
        config = model.config.get_text_config()
        model.eval().requires_grad_(False)
        if config.model_type in TREE_ARCHITECTURES:
            speed_up(model, hardware, usual_rows=10, gradients=gradients)
        fillers = [i for token, i in tokenizer.get_added_vocab().items() if _FILLER.match(token)]
        declared = model.generation_config.eos_token_id
        ends = [*(declared if isinstance(declared, list) else [declared]), tokenizer.eos_token_id]
        return cls(
            name,
            model,
            tokenizer,
            usable_tokens=min(len(tokenizer), config.vocab_size, *fillers),
            end_tokens=frozenset(token for token in ends if token is not None),
            context=getattr(
                config, "max_position_embeddings", getattr(config, "max_seq_len", None)
            ),
        )

    def encode(self, prompt: str, new_tokens: int) -> list[int]:
        """The prompt's tokens, if they leave room for the new ones."""
        tokens: list[int] = self.tokenizer(prompt, verbose=False)["input_ids"]
        if not tokens:
            raise InputError("prompt holds nothing that this model can read.")
        if self.context is not None and len(tokens) + new_tokens > self.context:
            raise InputError(
                f"prompt ({len(tokens)} tokens) plus new_tokens ({new_tokens}) is "
                f"{len(tokens) + new_tokens} tokens, past the model's context of {self.context}. "
                "Shorten the prompt or lower new_tokens."
            )
        return tokens

    @contextmanager
    def start(
        self,
        prompts: Sequence[Sequence[int]],
        growth: int,
        width: int,
        chunk: int,
        replay: bool = True,
    ) -> Iterator[Forks]:
        """One run's state: `width` forks of `chunk` tokens, after a text that grows by `growth`.

        `replay` promises one row throughout, which a CUDA graph needs.
        """
        config = self.model.config
        if config.model_type not in TREE_ARCHITECTURES or getattr(config, "sliding_window", None):
            yield SeparateRows(self.model, prompts)
            return
        capacity = max(map(len, prompts)) + growth + width * chunk
        rope = (getattr(config, "rope_parameters", None) or {}).get("rope_type", "default")
        # Dynamic and long RoPE branch on the positions, which a graph cannot.
        if self.model.device.type != "cuda" or not replay or rope in ("dynamic", "longrope"):
            yield SharedPrefix(self.model, prompts, TreeCache(self.model, capacity))
            return
        cache = self._graphed_cache(capacity + -capacity % _COLUMNS_IN_A_BLOCK, width)
        yield SharedPrefix(self.model, prompts, cache)
        self._idle_graph[:] = [cache]

    def release(self) -> None:
        """Free the cache that the last run left for the next."""
        self._idle_graph.clear()

    def _graphed_cache(self, capacity: int, width: int) -> GraphedCache:
        idle = self._idle_graph.pop() if self._idle_graph else None
        if idle is None or (idle.capacity, idle.width) != (capacity, width):
            return GraphedCache(self.model, capacity, width)
        idle.reset()
        return idle


def _centre_logits(model: PreTrainedModel, exact_weight: torch.Tensor) -> None:
    """GPT-2's logits lie near -100, where bfloat16 counts in halves. Softmax ignores a shift.

    It must be made before the weights are rounded, or most of the error stays.
    """
    head = model.get_output_embeddings()
    head.weight = torch.nn.Parameter((exact_weight - exact_weight.mean(0)).to(head.weight))
