"""Faster layers for inference. The only file that uses PyTorch's private operators."""

from typing import Any

import torch
from torch import nn
from transformers.activations import NewGELUActivation
from transformers.pytorch_utils import Conv1D

from detox.models.hardware import Hardware

# Their heads read one token, so most of the last layer need not be computed for the others.
_READ_BY_FIRST_TOKEN = tuple(
    f"{family}ForSequenceClassification" for family in ("Bert", "Roberta", "XLMRoberta")
)


class PackedLinear(nn.Module):
    """A linear layer whose weights are laid out once for oneDNN. It has no gradient."""

    def __init__(self, weight: torch.Tensor, bias: torch.Tensor | None, usual_rows: int) -> None:
        super().__init__()
        self._packed = torch.ops.mkldnn._reorder_linear_weight(weight.contiguous(), usual_rows)
        self.packed_bytes = weight.nbytes
        self._bias = None if bias is None else bias.detach()
        self._multiply = torch.ops.mkldnn._linear_pointwise.default

    def forward(self, rows: torch.Tensor) -> torch.Tensor:
        return self._multiply(rows, self._packed, self._bias, "none", [], "")


class PackedLinearWithGradient(nn.Module):
    """As PackedLinear, with a gradient for its input: the transposed weights are packed too."""

    def __init__(self, weight: torch.Tensor, bias: torch.Tensor | None, usual_rows: int) -> None:
        super().__init__()
        self.forward_layer = PackedLinear(weight, bias, usual_rows)
        self.backward_layer = PackedLinear(weight.T, None, usual_rows)

    def forward(self, rows: torch.Tensor) -> torch.Tensor:
        return _PackedProduct.apply(rows, self)


class _PackedProduct(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, rows: torch.Tensor, layer: PackedLinearWithGradient) -> torch.Tensor:
        context.back = layer.backward_layer
        return layer.forward_layer(rows)

    @staticmethod
    def backward(context: Any, *gradients: torch.Tensor) -> tuple[torch.Tensor, None]:
        return context.back(gradients[0].contiguous()), None


def speed_up(
    model: nn.Module, hardware: Hardware, usual_rows: int, gradients: bool = False
) -> None:
    """Swap in layers that compute the same function sooner. Their weights have no gradient."""
    fuse_activations(model)
    if type(model).__name__ in _READ_BY_FIRST_TOKEN:
        last = model.get_submodule("base_model.encoder.layer")[-1]  # type: ignore[index]
        last.attention.output.register_forward_pre_hook(_first_token_only)
    if not _can_pack(hardware):
        return
    packed = PackedLinearWithGradient if gradients else PackedLinear
    for parent in list(model.modules()):
        for name, layer in parent.named_children():
            if type(layer) in (nn.Linear, Conv1D):
                weight = layer.get_parameter("weight").detach()
                weight = weight.T if isinstance(layer, Conv1D) else weight
                setattr(parent, name, packed(weight, getattr(layer, "bias", None), usual_rows))


def fuse_activations(model: nn.Module) -> None:
    for name, layer in list(model.named_modules()):
        if isinstance(layer, NewGELUActivation):
            model.set_submodule(name, nn.GELU(approximate="tanh"))


def _first_token_only(_: nn.Module, inputs: tuple[torch.Tensor, ...]) -> tuple[torch.Tensor, ...]:
    return tuple(states[:, :1] for states in inputs)


def _can_pack(hardware: Hardware) -> bool:
    if hardware.device.type != "cpu" or not torch.backends.mkldnn.is_available():
        return False
    if torch.backends.cpu.get_cpu_capability() not in ("AVX2", "AVX512"):
        return False
    if not all(
        hasattr(torch.ops.mkldnn, name) for name in ("_reorder_linear_weight", "_linear_pointwise")
    ):
        return False
    if hardware.dtype == torch.bfloat16:
        return bool(torch.ops.mkldnn._is_mkldnn_bf16_supported())
    return hardware.dtype == torch.float32
