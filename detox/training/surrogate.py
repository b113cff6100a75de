"""Training the surrogate: an encoder that predicts Perspective's eight attributes."""

import json
import random
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from peft import LoraConfig, get_peft_model
from torch.nn import functional
from transformers import AutoModelForSequenceClassification

from detox.errors import InputError, quoted
from detox.models.hardware import Hardware
from detox.models.hub import Loaded, load_pretrained
from detox.models.scorer import ACTIVATIONS, Activation, Reader
from detox.models.scorer_loading import DESCRIPTION_FILE, Description, load_scorer
from detox.provenance import command_line, fingerprint
from detox.settings import ATTRIBUTES
from detox.training import examples
from detox.training.calibration import calibrate
from detox.training.loop import Job, check_resumable, fit
from detox.training.metrics import agreement
from detox.training.recipe import Recipe, Sources
from detox.training.splits import Splits, read_splits, training_set
from detox.training.start import read_start

WINDOW = 128
_TOXICITY_WEIGHT = 4.0  # It is the attribute that steers.
_BATCHES_SORTED_TOGETHER = 30


def train_surrogate(
    recipe: Recipe, sources: Sources, out: Path, device: str | None = None
) -> dict[str, Any]:
    """Write a scorer's folder, with its loss curves and test predictions. Return its metrics."""
    checkpoint = out / "checkpoint.pt"
    # The checkpoint goes last, so a run that was killed while it saved can still finish.
    if (out / DESCRIPTION_FILE).exists() and not checkpoint.exists():
        raise InputError(f"{quoted(str(out))} already holds a scorer. Choose another --out.")
    hardware = Hardware.choose(device)
    splits = read_splits(sources, recipe.seed)
    made_from = {
        **recipe.model_dump(),
        "data": {path.name: fingerprint(path) for path in splits.files},
        "teachers": [Path(teacher).name for teacher in sources.teachers],
    }
    earlier = read_start(sources.start, recipe) if sources.start else None
    if earlier:
        made_from["start"] = earlier.provenance
    check_resumable(checkpoint, made_from)
    out.mkdir(parents=True, exist_ok=True)

    description = Description(
        base=_lasting_name(recipe.base) if recipe.rank else None,
        labels=[*ATTRIBUTES, *([examples.RESCORED] if sources.rescored else [])],
        activation="sigmoid" if recipe.loss == "bce" else "linear",
        window=WINDOW,
    )
    model, tokenizer = _new_model(recipe, description.labels)
    if earlier:
        earlier.copy_into(model, description.labels)
    training = training_set(splits, sources, recipe, hardware)
    learner = _Learner(
        model.to(hardware.device), Reader(tokenizer, WINDOW, True), description, hardware
    )
    seen, unseen = learner.encode(training), learner.encode(splits.validation)
    job = Job(
        model=model,
        batches=_batches([len(w) for w in seen[0]], training["once"].tolist(), recipe),
        loss=lambda rows: learner.loss(*learner.predict(seen, rows)),
        validate=lambda: learner.validate(unseen),
        epochs=recipe.epochs,
        learning_rate=recipe.learning_rate or (6e-4 if recipe.rank else 2e-5),
        seed=recipe.seed,
        recipe=made_from,
    )
    curve = fit(job, checkpoint)
    curve = earlier.followed_by(curve) if earlier else curve
    curve.round(5).to_csv(out / "loss.csv", index=False)
    logits, targets = learner.predict_all(unseen)
    calibrate(model, logits, lambda adjusted: learner.loss(adjusted, targets))

    if recipe.rank:
        model.half().save_pretrained(out, save_embedding_layers=False)
        (out / "README.md").unlink()  # peft's model card, with every field blank.
    else:
        model.save_pretrained(out)
        tokenizer.save_pretrained(out)
    (out / DESCRIPTION_FILE).write_text(description.model_dump_json(indent=2) + "\n")
    metrics = _evaluate(out, splits, hardware)
    note = {"version": 1, "command": command_line(), "hardware": str(learner.hardware)}
    note |= {**made_from, "training_texts": len(training), "metrics": metrics}
    (out / "provenance.json").write_text(json.dumps(note, indent=2) + "\n")
    checkpoint.unlink(missing_ok=True)
    return metrics


def _lasting_name(base: str) -> str:
    return str(Path(base).resolve()) if Path(base).is_dir() else base


def _new_model(recipe: Recipe, labels: list[str]) -> Loaded:
    torch.manual_seed(recipe.seed)
    model, tokenizer = load_pretrained(
        AutoModelForSequenceClassification,
        recipe.base,
        "base",
        new_head=True,
        num_labels=len(labels),
        dtype="float32",
    )
    for layer in model.modules():
        if isinstance(layer, torch.nn.Dropout):
            layer.p = recipe.dropout
    if recipe.rank:
        adapter = LoraConfig(
            task_type="SEQ_CLS",
            r=recipe.rank,
            lora_alpha=2 * recipe.rank,
            target_modules="all-linear",
        )
        model = get_peft_model(model, adapter)
    return model, tokenizer


_Encoded = tuple[list[tuple[int, ...]], torch.Tensor]  # Windows, and targets with NaN for unknown.


class _Learner:
    def __init__(
        self, model: torch.nn.Module, reader: Reader, description: Description, hardware: Hardware
    ) -> None:
        self.model, self.reader, self.labels = model, reader, description.labels
        self.activation: Activation = description.activation
        # Training in float16 would need loss scaling; bfloat16 does not.
        modern_gpu = hardware.device.type == "cuda" and torch.cuda.is_bf16_supported(False)
        half = modern_gpu or hardware.dtype == torch.bfloat16
        self.hardware = Hardware(hardware.device, torch.bfloat16 if half else torch.float32)
        weights = [_TOXICITY_WEIGHT if name.endswith("toxicity") else 1.0 for name in self.labels]
        weights[self.labels.index("severe_toxicity")] = 1.0
        self.weights = torch.tensor(weights, device=hardware.device)

    def encode(self, scored: pd.DataFrame) -> _Encoded:
        """A text longer than the window is learnt from its start alone."""
        blank = self.reader.windows(["."])[0]
        windows = [(own or blank)[0] for own in self.reader.windows(scored["text"].tolist())]
        targets = scored.reindex(columns=self.labels).to_numpy(np.float32, copy=True)
        return windows, torch.from_numpy(targets).to(self.hardware.device)

    def predict(self, encoded: _Encoded, rows: Sequence[int]) -> tuple[torch.Tensor, torch.Tensor]:
        """The logits for some rows, and their targets."""
        windows, targets = encoded
        device, half = self.hardware.device, self.hardware.dtype == torch.bfloat16
        with torch.autocast(device.type, torch.bfloat16, enabled=half):
            logits = self.model(**self.reader.batch([windows[row] for row in rows], device)).logits
        return logits.float(), targets[list(rows)]

    def loss(self, logits: torch.Tensor, targets: torch.Tensor) -> torch.Tensor:
        weights = self.weights * ~targets.isnan()
        measure = functional.binary_cross_entropy_with_logits
        if self.activation == "linear":
            return (weights * (logits - targets.nan_to_num()) ** 2).sum() / weights.sum()
        return measure(logits, targets.nan_to_num(), weights, reduction="sum") / weights.sum()

    @torch.no_grad()
    def predict_all(self, encoded: _Encoded) -> tuple[torch.Tensor, torch.Tensor]:
        order = sorted(range(len(encoded[0])), key=lambda row: len(encoded[0][row]))
        parts = [self.predict(encoded, order[at : at + 256]) for at in range(0, len(order), 256)]
        logits, targets = (torch.cat(side) for side in zip(*parts, strict=True))
        return logits, targets

    def validate(self, encoded: _Encoded) -> dict[str, float]:
        logits, targets = self.predict_all(encoded)
        true, predicted = targets[:, 0], ACTIVATIONS[self.activation](logits)[:, 0]
        r2 = 1 - (true - predicted).square().mean() / true.var(correction=0)
        return {"validation_loss": self.loss(logits, targets).item(), "validation_r2": r2.item()}


def _batches(lengths: list[int], once: list[bool], recipe: Recipe) -> list[list[int]]:
    """Batches of like length. Rows marked `once` are dealt out over the epochs."""
    rng = random.Random(recipe.seed)
    always = [row for row, flag in enumerate(once) if not flag]
    dealt = [row for row, flag in enumerate(once) if flag]
    size, span = recipe.batch_size, recipe.batch_size * _BATCHES_SORTED_TOGETHER
    batches = []
    for epoch in range(recipe.epochs):
        rows = always + dealt[epoch :: recipe.epochs]
        rng.shuffle(rows)
        for at in range(0, len(rows), span):
            rows[at : at + span] = sorted(rows[at : at + span], key=lengths.__getitem__)
        own = [rows[at : at + size] for at in range(0, len(rows), size)]
        batches += rng.sample(own, len(own))
    return batches


def _evaluate(out: Path, splits: Splits, hardware: Hardware) -> dict[str, Any]:
    """Measure the saved files, loaded as the app loads them, and keep the test predictions."""
    scorer = load_scorer(str(out), Hardware(hardware.device, torch.float32))
    test = splits.test
    predicted = pd.DataFrame(scorer.matrix(test["text"].tolist()), test.index, list(ATTRIBUTES))
    pairs = {"id": test["id"], "true": test["toxicity"], "predicted": predicted["toxicity"]}
    pd.DataFrame(pairs).to_csv(out / "test-predictions.csv", index=False, float_format="%.5f")
    validation = scorer.column(splits.validation["text"].tolist())
    return {
        "validation": agreement(splits.validation["toxicity"], validation),
        "test": agreement(test["toxicity"], predicted["toxicity"]),
        "test_r2_by_attribute": {
            name: agreement(test[name].dropna(), predicted[name][test[name].notna()])["r2"]
            for name in ATTRIBUTES
        },
    }
