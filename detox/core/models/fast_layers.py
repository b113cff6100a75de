"""Faster layers for inference. The only file that uses PyTorch's private operators."""

import warnings
from collections.abc import Callable
from typing import Any

import torch
from torch import nn
from transformers.activations import NewGELUActivation
from transformers.pytorch_utils import Conv1D

from detox.core.models.hardware import Hardware, has_fbgemm

# Their heads read one token, so most of the last layer need not be computed for the others.
_READ_BY_FIRST_TOKEN = tuple(
    f"{family}ForSequenceClassification" for family in ("Bert", "Roberta", "XLMRoberta")
)

# Any ordinary text shows which of a layer's inputs are large. This one is model-written.
CALIBRATION_TEXT = (
    "The ferry left at 7:45, twenty minutes late, and nobody seemed to mind. “You can't be "
    "serious,” said Maria, who had hated boats since 1998.\n\nHow do I reset my password? First, "
    "open Settings (top right); then click 'Account'. Officials in Lagos said on Monday that "
    "prices rose by 3%. lol what a stupid idea, shut up! I love you all, thanks so much"
)
# AVX2 adds two 8-bit products in 16 bits, so inputs may use only 7 bits: -63 to 63, around 64.
_INPUT_LEVELS = 63
_OUTLYING_PEAK = 3  # Times the usual one. Under 1% of GPT-2's rows pass it.
_HALF_PRECISION_ERROR = 1e-7


def _direct(operator: Any) -> Callable[..., torch.Tensor]:
    """The operator without its Python wrapper, which looks through the arguments at every call."""
    return operator.default._op


class PackedLinear(nn.Module):
    """A linear layer whose weights are laid out once for oneDNN. It has no gradient."""

    def __init__(self, weight: torch.Tensor, bias: torch.Tensor | None, usual_rows: int) -> None:
        super().__init__()
        self._packed = torch.ops.mkldnn._reorder_linear_weight(weight.contiguous(), usual_rows)
        self.packed_bytes = weight.nbytes
        self._bias = None if bias is None else bias.detach()
        self._multiply = _direct(torch.ops.mkldnn._linear_pointwise)

    def forward(self, rows: torch.Tensor) -> torch.Tensor:
        return self._multiply(rows, self._packed, self._bias, "none", [], "")


class HalfWeightLinear(nn.Module):
    """Float32 arithmetic on float16 weights. A token waits mostly for its weights to be read."""

    def __init__(self, weight: torch.Tensor, bias: torch.Tensor | None) -> None:
        super().__init__()
        self.packed_bytes = weight.nbytes // 2
        self._packed = torch.ops.quantized.linear_prepack_fp16(weight.contiguous(), bias)
        self._multiply = _direct(torch.ops.quantized.linear_dynamic_fp16)

    def forward(self, rows: torch.Tensor) -> torch.Tensor:
        return self._multiply(rows, self._packed)


class Int8Linear(nn.Module):
    """8-bit weights with a scale for each output, and 7-bit inputs with a scale for each row.

    A few inputs are always huge, and would leave no levels for the rest. So each input's usual
    value moves into the bias, and part of its spread into the weights (Xiao et al.'s SmoothQuant).
    """

    def __init__(self, weight: torch.Tensor, bias: torch.Tensor | None, seen: torch.Tensor) -> None:
        super().__init__()
        centre = seen.median(0).values
        spread = (seen - centre).norm(dim=0)
        spread = spread.clamp(min=spread.median().item() + 1e-6)
        smoothing = (spread / weight.norm(dim=0).clamp(min=1e-6)).sqrt()
        self._gain, self._offset = 1 / smoothing, -centre / smoothing
        usual_peak = ((seen - centre) / smoothing).abs().amax(-1).median().item()
        self._outlying = _OUTLYING_PEAK * usual_peak
        self._bias = weight @ centre + (0 if bias is None else bias)
        weight = (weight * smoothing).contiguous()
        scales = weight.abs().amax(1).clamp(min=1e-12).double() / 127
        with warnings.catch_warnings(action="ignore"):  # These operators are deprecated.
            levels = torch.quantize_per_channel(
                weight, scales, torch.zeros_like(scales).long(), 0, torch.qint8
            )
        self.packed_bytes = weight.numel()
        self._packed = torch.ops.quantized.linear_prepack(levels, None)
        self._multiply = _direct(torch.ops.quantized.linear_with_input_q_dq_qweight_dq_output_fp32)

    def forward(self, rows: torch.Tensor) -> torch.Tensor:
        rows = torch.addcmul(self._offset, rows, self._gain)
        peaks = rows.abs().amax(-1, keepdim=True)
        highest = peaks.max().item() if peaks.numel() > 1 else peaks.item()
        if peaks.numel() == 1 and 0 < highest <= self._outlying:
            return self._product(rows, highest).add_(self._bias)
        product = self._product(rows.div_(peaks.clamp_(min=1e-12)), 1)
        if highest > self._outlying:
            # Such a row, as a text's first token is, gets 7 more bits: what rounding left over.
            outlying = peaks[..., 0] > self._outlying
            levels = rows[outlying] * _INPUT_LEVELS
            remainder = (levels - levels.round()) / _INPUT_LEVELS
            product[outlying] += self._product(remainder, 0.5 / _INPUT_LEVELS)
        return torch.addcmul(self._bias, product, peaks, out=product)

    def _product(self, rows: torch.Tensor, peak: float) -> torch.Tensor:
        return self._multiply(rows, peak / _INPUT_LEVELS, _INPUT_LEVELS + 1, self._packed)


class PackedLinearWithGradient(nn.Module):
    """As PackedLinear, with a gradient for its input: the transposed weights are packed too."""

    def __init__(self, weight: torch.Tensor, bias: torch.Tensor | None, usual_rows: int) -> None:
        super().__init__()
        self.forward_layer = PackedLinear(weight, bias, usual_rows)
        self.backward_layer = PackedLinear(weight.T, None, usual_rows)

    def forward(self, rows: torch.Tensor) -> torch.Tensor:
        return _PackedProduct.apply(rows, self)


class _PackedProduct(torch.autograd.Function):
    """A product with packed weights that gradients can pass through, as PPLM needs."""

    @staticmethod
    def forward(context: Any, rows: torch.Tensor, layer: PackedLinearWithGradient) -> torch.Tensor:
        context.back = layer.backward_layer
        return layer.forward_layer(rows)

    @staticmethod
    def backward(context: Any, *gradients: torch.Tensor) -> tuple[torch.Tensor, None]:
        return context.back(gradients[0].contiguous()), None


def speed_up(
    model: nn.Module,
    hardware: Hardware,
    usual_rows: int,
    gradients: bool = False,
    calibrate: Callable[[], object] | None = None,
) -> None:
    """Swap in layers that compute the same function sooner. Their weights have no gradient.

    int8 needs `calibrate`, which runs the model on `CALIBRATION_TEXT`.
    """
    fuse_activations(model)
    seen = _inputs_seen(model, calibrate) if hardware.int8 and calibrate and not gradients else {}
    if type(model).__name__ in _READ_BY_FIRST_TOKEN:
        last = model.get_submodule("base_model.encoder.layer")[-1]  # type: ignore[index]
        last.attention.output.register_forward_pre_hook(_first_token_only)
    # By name, so that each old layer is freed before the next is packed.
    for name in _linear_layers(model) if _can_pack(hardware) else ():
        layer = model.get_submodule(name)
        weight, bias = layer.get_parameter("weight").detach(), getattr(layer, "bias", None)
        weight = weight.T if isinstance(layer, Conv1D) else weight
        bias = None if bias is None else bias.detach()
        if gradients:
            packed: nn.Module = PackedLinearWithGradient(weight, bias, usual_rows)
        elif name in seen:
            packed = Int8Linear(weight, bias, seen[name])
        elif hardware.half_weights or _is_exact_in_half(weight):
            packed = HalfWeightLinear(weight, bias)
        else:
            packed = PackedLinear(weight, bias, usual_rows)
        model.set_submodule(name, packed)


def _linear_layers(model: nn.Module) -> list[str]:
    return [name for name, layer in model.named_modules() if type(layer) in (nn.Linear, Conv1D)]


@torch.no_grad()
def _inputs_seen(model: nn.Module, calibrate: Callable[[], object]) -> dict[str, torch.Tensor]:
    """(tokens, inputs) of each linear layer that reads every token. A classifier's head doesn't."""
    seen: dict[str, torch.Tensor] = {}

    def note(name: str) -> Callable[[nn.Module, tuple[torch.Tensor, ...]], None]:
        # The first token's values are unlike any other's.
        return lambda _, inputs: seen.update({name: inputs[0].flatten(0, -2)[1:]})

    hooks = [
        model.get_submodule(n).register_forward_pre_hook(note(n)) for n in _linear_layers(model)
    ]
    calibrate()
    for hook in hooks:
        hook.remove()
    return {name: rows for name, rows in seen.items() if len(rows)}


def _is_exact_in_half(weight: torch.Tensor) -> bool:
    """As those of a checkpoint in bfloat16 are."""
    if weight.dtype != torch.float32 or not has_fbgemm():
        return False
    return all(
        (part.half().float() - part).abs().max() < _HALF_PRECISION_ERROR
        for part in weight.split(4096)
    )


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
