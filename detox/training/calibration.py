"""Correcting a scorer's level. Training texts lean toxic, so its raw scores run high."""

from collections.abc import Callable

import torch


def calibrate(
    model: torch.nn.Module, logits: torch.Tensor, loss: Callable[[torch.Tensor], torch.Tensor]
) -> None:
    """Fit a scale and a shift for each output, and fold them into the model's last layer."""
    scale = torch.ones_like(logits[0], requires_grad=True)
    shift = torch.zeros_like(logits[0], requires_grad=True)
    optimizer = torch.optim.LBFGS([scale, shift], max_iter=100, line_search_fn="strong_wolfe")

    def measure() -> torch.Tensor:
        optimizer.zero_grad()
        value = loss(logits * scale + shift)
        value.backward()
        return value

    optimizer.step(measure)
    *_, head = (
        layer
        for layer in model.modules()
        if isinstance(layer, torch.nn.Linear) and layer.weight.requires_grad
    )
    with torch.no_grad():
        head.weight.mul_(scale[:, None])
        head.bias.mul_(scale).add_(shift)
