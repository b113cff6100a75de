"""An encoder that learns to score texts: what every scorer's training shares."""

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import torch
from peft import LoraConfig, get_peft_model, get_peft_model_state_dict, set_peft_model_state_dict
from safetensors import SafetensorError
from safetensors.torch import load_file
from scipy.special import logit
from torch.nn import functional
from transformers import AutoModelForSequenceClassification

from detox.core.errors import InputError, quoted
from detox.core.models.hardware import Hardware
from detox.core.models.hub import load_pretrained
from detox.core.scorers.base import Scorer
from detox.core.scorers.checker import Checker
from detox.core.scorers.classifier import ACTIVATIONS
from detox.core.scorers.classifier_loading import windows_of
from detox.core.scorers.description import DESCRIPTION_FILE, Description
from detox.core.scorers.readings import ENDORSEMENT
from detox.core.scorers.windows import WindowTokenizer
from detox.lab.training import loop
from detox.lab.training.recipe import Recipe
from detox.lab.training.surrogate_examples import RESCORED

WINDOW = 128
_STEERING = ("toxicity", "hate", RESCORED, ENDORSEMENT)
_TOXICITY_WEIGHT = 4.0
_TIE_WEIGHT = 0.3


Encoded = tuple[list[tuple[int, ...]], torch.Tensor]  # Windows, and targets with NaN for unknown.


class Batch(NamedTuple):
    rows: list[int]
    paired: int = 0  # So many of the first rows are the two sides of pairs.


BatchLoss = Callable[[torch.Tensor, torch.Tensor, Batch], torch.Tensor]  # Of logits and targets.


class ClassifierTrainer:
    """The loss and the validation of a classifier whose targets may be partly unknown."""

    def __init__(
        self, model: Any, reader: WindowTokenizer, description: Description, hardware: Hardware
    ) -> None:
        self.model, self.reader, self.description = model.to(hardware.device), reader, description
        self.labels, self.activation = description.labels, description.activation
        self.hardware = loop.for_training(hardware)
        loop.precast_frozen_layers(model, self.hardware)
        weights = [_TOXICITY_WEIGHT if name in _STEERING else 1.0 for name in self.labels]
        self.weights = torch.tensor(weights, device=hardware.device)

    def fit(
        self,
        training: pd.DataFrame,
        validation: pd.DataFrame,
        recipe: Recipe,
        output: loop.OutputFolder,
        loss: BatchLoss | None = None,
    ) -> pd.DataFrame:
        """Texts that share a number in the column `pair`, if there is one, are tied together."""
        seen, unseen = self.encode(training), self.encode(validation)
        batches = _batches(training.get("pair"), [len(window) for window in seen[0]], recipe)

        def loss_of(batch: Batch) -> torch.Tensor:
            logits, targets = self.predict(seen, batch.rows)
            own = loss(logits, targets, batch) if loss else self.loss(logits, targets)
            return own + _tie_loss(logits, batch.paired)

        return loop.fit(self.model, batches, loss_of, lambda: self.validate(unseen), recipe, output)

    def save(self, out: Path) -> None:
        if self.description.base:
            loop.save_adapter(self.model, out)
        else:
            with loop.saving_weights(out):
                self.model.save_pretrained(out)
            self.reader.tokenizer.save_pretrained(out)
        self.description.write(out)

    def encode(self, scored: pd.DataFrame) -> Encoded:
        """A text longer than the window is learnt from its start alone."""
        blank = self.reader.windows(["."])[0]
        windows = [
            (of_a_text or blank)[0] for of_a_text in self.reader.windows(scored["text"].tolist())
        ]
        targets = scored.reindex(columns=self.labels).to_numpy(np.float32, copy=True)
        return windows, torch.from_numpy(targets).to(self.hardware.device)

    def predict(self, encoded: Encoded, rows: Sequence[int]) -> tuple[torch.Tensor, torch.Tensor]:
        """The logits for some rows, and their targets."""
        windows, targets = encoded
        device = self.hardware.device
        with loop.autocast(self.hardware):
            logits = self.model(**self.reader.batch([windows[row] for row in rows], device)).logits
        return logits.float(), targets[list(rows)]

    def loss(self, logits: torch.Tensor, targets: torch.Tensor) -> torch.Tensor:
        weights = self.weights * ~targets.isnan()
        measure = functional.binary_cross_entropy_with_logits
        if self.activation == "linear":
            return (weights * (logits - targets.nan_to_num()) ** 2).sum() / weights.sum()
        return measure(logits, targets.nan_to_num(), weights, reduction="sum") / weights.sum()

    @torch.no_grad()
    def predict_all(self, encoded: Encoded) -> tuple[torch.Tensor, torch.Tensor]:
        order = sorted(range(len(encoded[0])), key=lambda row: len(encoded[0][row]))
        parts = [self.predict(encoded, order[at : at + 256]) for at in range(0, len(order), 256)]
        logits, targets = (torch.cat(side) for side in zip(*parts, strict=True))
        return logits, targets

    def validate(self, encoded: Encoded) -> dict[str, float]:
        logits, targets = self.predict_all(encoded)
        true, predicted = targets[:, 0], ACTIVATIONS[self.activation](logits)[:, 0]
        r2 = 1 - (true - predicted).square().mean() / true.var(correction=0)
        return {"validation_loss": self.loss(logits, targets).item(), "validation_r2": r2.item()}


def new_trainer(
    recipe: Recipe, description: Description, hardware: Hardware, start: "Start | None" = None
) -> ClassifierTrainer:
    torch.manual_seed(recipe.seed)
    model, tokenizer = load_pretrained(
        AutoModelForSequenceClassification,
        recipe.base,
        "base",
        new_head=True,
        num_labels=len(description.labels),
        dtype="float32",
        # On a CPU, fused attention takes a third of a step to find its gradient.
        attn_implementation="eager",
    )
    loop.set_dropout(model, recipe.dropout)
    if recipe.rank:
        size = {"r": recipe.rank, "lora_alpha": 2 * recipe.rank}
        model = get_peft_model(
            model, LoraConfig(task_type="SEQ_CLS", target_modules="all-linear", **size)
        )
    if start:
        start.copy_into(model, description.labels)
    return ClassifierTrainer(model, windows_of(description, tokenizer), description, hardware)


def described(recipe: Recipe, labels: Sequence[str], **others: Any) -> Description:
    usual = {
        "base": loop.absolute_name(recipe.base) if recipe.rank else None,
        "activation": "sigmoid",
    }
    return Description.model_validate({"labels": labels, "window": WINDOW} | usual | others)


def _batches(pairs: pd.Series | None, lengths: list[int], recipe: Recipe) -> list[Batch]:
    if pairs is None:
        return list(map(Batch, loop.length_grouped_batches(lengths, recipe)))
    unit = pairs.fillna(pd.Series(-1 - pairs.index))
    units = [list(rows) for rows in pairs.groupby(unit).indices.values()]
    longest, batches = [max(lengths[row] for row in rows) for rows in units], []
    for batch in loop.length_grouped_batches(longest, recipe):
        dealt = sorted((units[at] for at in batch), key=len, reverse=True)
        paired = 2 * sum(len(rows) == 2 for rows in dealt)
        batches.append(Batch([row for rows in dealt for row in rows], paired))
    return batches


def _tie_loss(logits: torch.Tensor, paired: int) -> torch.Tensor:
    """Pairs are tied as logits: steering goes by rank, so 0.04 against 0.08 counts too."""
    sides = logits[:paired, 0]
    apart = functional.smooth_l1_loss(sides[::2], sides[1::2], reduction="sum", beta=0.5)
    return _TIE_WEIGHT * apart / len(logits)


@dataclass(frozen=True)
class Start:
    """An earlier scorer that training goes on from."""

    weights: dict[str, torch.Tensor]
    labels: list[str]
    provenance: dict[str, Any]
    curve: pd.DataFrame

    def followed_by(self, curve: pd.DataFrame) -> pd.DataFrame:
        """The loss curves of both runs, as one."""
        later = {name: curve[name] + self.curve[name].max() for name in ("step", "epoch")}
        return pd.concat([self.curve, curve.assign(**later)])

    def copy_into(self, model: Any, labels: list[str]) -> None:
        """An output that the earlier adapter lacks starts as a copy of toxicity."""
        rows = [self.labels.index(name if name in self.labels else "toxicity") for name in labels]
        weights = {
            name: self.weights[name]
            if self.weights[name].shape == new.shape
            else self.weights[name][rows]
            for name, new in get_peft_model_state_dict(model, save_embedding_layers=False).items()
        }
        set_peft_model_state_dict(model, weights)


def read_start(folder: Path, recipe: Recipe) -> Start:
    try:
        provenance = json.loads((folder / "provenance.json").read_bytes())
        provenance = provenance.get("large_reader", provenance)
        description = Description.model_validate_json((folder / DESCRIPTION_FILE).read_bytes())
        weights = load_file(folder / "adapter_model.safetensors")
        curve = pd.read_csv(folder / "loss.csv")
    except (OSError, ValueError, SafetensorError):
        problem = "is not an adapter made by `detox train`"
        raise InputError(f"--start {quoted(folder.name)} {problem}.") from None
    for name in ("base", "rank", "loss"):
        if provenance.get(name) != getattr(recipe, name):
            raise InputError(
                f"--start {quoted(folder.name)} needs --{name} {provenance.get(name)}."
            )
    return Start(weights, description.labels, provenance, curve)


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
    with torch.no_grad():
        _head(model).weight.mul_(scale[:, None])
        _head(model).bias.mul_(scale).add_(shift)


def shift_for(scorer: Scorer, harmless: Mapping[float, list[str]]) -> float:
    """The shift of its logit that makes 0.5 flag at most the given share of each list of texts.

    They are read as the guard reads a reply, so a long text has a chance of a false alarm in
    every sentence.
    """
    thresholds = [
        np.quantile([verdict.score for verdict in Checker(scorer).check_all(texts)], 1 - share)
        for share, texts in harmless.items()
    ]
    return -float(logit(np.clip(max(thresholds), 0.01, 0.99)))


def shift_main_score(model: torch.nn.Module, shift: float) -> None:
    with torch.no_grad():
        _head(model).bias[0] += shift


def _head(model: torch.nn.Module) -> torch.nn.Linear:
    *_, head = (
        layer
        for layer in model.modules()
        if isinstance(layer, torch.nn.Linear) and layer.weight.requires_grad
    )
    return head
