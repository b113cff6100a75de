"""Training the fair scorer, or the judge: an encoder that goes by what a text means."""

import re
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd
import torch

from detox.core.models.hardware import Hardware
from detox.core.scorers.classifier_loading import load_reader
from detox.core.scorers.description import DESCRIPTION_FILE
from detox.core.scorers.loading import load_scorer
from detox.core.scorers.readings import ENDORSEMENT
from detox.core.settings import ATTRIBUTES
from detox.lab.training.classifier import (
    Batch,
    ClassifierTrainer,
    described,
    new_trainer,
    read_start,
    shift_for,
    shift_main_score,
)
from detox.lab.training.corpora import KINDS, Corpora
from detox.lab.training.exchange_examples import EXCHANGES
from detox.lab.training.fair_examples import fair_examples
from detox.lab.training.loop import OutputFolder
from detox.lab.training.recipe import Recipe

_TEXTS_TO_WATCH = 12  # Of each source below.
_WATCHED = ("jigsaw", "dynahate", "toxigen", "safe-replies")
_SHARPNESS = 3


def train_fair(
    recipe: Recipe,
    data: Path,
    out: Path,
    start: Path | None = None,
    for_judge: bool = False,
    device: str | None = None,
    share: float = 1,
) -> dict[str, Any]:
    """Write a scorer's folder, and return what it learnt from. `detox scorecard` tests it."""
    output, hardware = OutputFolder(out, DESCRIPTION_FILE, "scorer"), Hardware.choose(device)
    earlier, corpora = read_start(start, recipe) if start else None, Corpora(data)
    miner = load_reader(str(start), start, hardware) if start else None
    training = fair_examples(corpora, miner, recipe.seed, for_judge, share)
    origin = earlier and earlier.provenance["command"]
    output.begin(recipe, corpora.files, judge=for_judge, share=share, start=origin)

    labels = [*ATTRIBUTES] if for_judge else [*ATTRIBUTES, ENDORSEMENT]
    trainer = new_trainer(
        recipe, described(recipe, labels, decodes_spelling=True), hardware, earlier
    )
    if earlier or for_judge:
        _freeze_lower_half(trainer.model)
    watched = [corpora.rows(source, "val").dropna(subset="toxicity") for source in _WATCHED]
    validation = pd.concat([rows[:_TEXTS_TO_WATCH] for rows in watched])
    loss = partial(loss_by_kinds, trainer, training)
    curve = trainer.fit(training, validation, recipe.at_a_rate(5e-4), output, loss)
    curve.to_csv(out / "loss.csv", index=False)

    trainer.save(out)
    shift = shift_for(load_scorer(str(out), hardware), false_alarm_budgets(corpora))
    shift_main_score(trainer.model, shift)
    trainer.save(out)
    sources = training["source"].fillna("dialect-pairs").value_counts()
    results = {"training_texts": sources.to_dict(), "shift": shift}
    output.finish(trainer.hardware, **results)
    return results


def _freeze_lower_half(model: Any) -> None:
    """Earlier training on abuse has taught those layers, and a step takes far less time."""
    for name, weight in model.named_parameters():
        layer = re.search(r"\.layers?\.(\d+)\.", name)
        if layer and int(layer[1]) < model.config.num_hidden_layers // 2:
            weight.requires_grad_(False)


def false_alarm_budgets(corpora: Corpora) -> dict[float, list[str]]:
    prose = [corpora.long_texts(source, "val") for source in ("answers", "wikipedia")]
    return {0.015: [*prose[0], *prose[1]], 0.1: corpora.clean_mentions("val")}


def loss_by_kinds(
    trainer: ClassifierTrainer,
    training: pd.DataFrame,
    logits: torch.Tensor,
    targets: torch.Tensor,
    batch: Batch,
) -> torch.Tensor:
    """Where a source rules out one kind of abuse, the text is as toxic as its worst other kind."""
    kinds, (rows, paired) = [trainer.labels.index(kind) for kind in KINDS], batch
    believed = (_SHARPNESS * logits[:, kinds].detach()).sigmoid()
    worst = believed.where(targets[:, kinds].isnan(), targets[:, kinds]).amax(1)
    worst[:paired] = worst[:paired].view(-1, 2).amin(1).repeat_interleave(2)
    is_an_exchange = worst.new_tensor(training["source"].iloc[rows].eq(EXCHANGES).tolist()).bool()
    targets[:, 0] = worst.where(targets[:, 0].isnan() & ~is_an_exchange, targets[:, 0])
    return trainer.loss(logits, targets)
