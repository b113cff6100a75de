"""Training the fair scorer, or the judge: an encoder that goes by what a text means."""

import re
from pathlib import Path
from typing import Any

import pandas as pd
import torch
from torch.nn import functional

from detox.models.hardware import Hardware
from detox.scorers.classifier_loading import DESCRIPTION_FILE, Description
from detox.scorers.loading import load_scorer
from detox.settings import ATTRIBUTES
from detox.support.provenance import fingerprint
from detox.training.calibration import shift_for, shift_main_score
from detox.training.classifier import WINDOW, ClassifierTrainer, new_classifier, save_classifier
from detox.training.corpora import KINDS, Corpora
from detox.training.fair_examples import fair_examples
from detox.training.loop import Job, absolute_name, fit, length_grouped_batches
from detox.training.output import OutputFolder
from detox.training.recipe import Recipe
from detox.training.start import read_start

_TEXTS_TO_WATCH = 48  # Of each source below.
_WATCHED = ("jigsaw", "dynahate", "toxigen", "safe-replies")
_TIE_WEIGHT = 0.3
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
    miner = load_scorer(str(start), hardware) if start else None
    training = fair_examples(corpora, miner, recipe.seed, for_judge, share)
    output.begin(
        {
            **recipe.model_dump(),
            "judge": for_judge,
            "share": share,
            "data": {path.name: fingerprint(path) for path in corpora.files},
            "start": earlier and earlier.provenance["command"],
        }
    )
    description = Description(
        base=absolute_name(recipe.base) if recipe.rank else None,
        labels=list(ATTRIBUTES),
        activation="sigmoid",
        window=WINDOW,
        decodes_spelling=True,
    )
    model, tokenizer = new_classifier(recipe, description.labels)
    if earlier:
        earlier.copy_into(model, description.labels)
    if earlier or for_judge:
        _freeze_lower_half(model)
    reader = description.windows(tokenizer)
    trainer = ClassifierTrainer(model.to(hardware.device), reader, description, hardware)
    watched = [corpora.rows(source, "val").dropna(subset="toxicity") for source in _WATCHED]
    validation = pd.concat([rows[:_TEXTS_TO_WATCH] for rows in watched])
    curve = fit(_job(trainer, training, validation, recipe, output), output.checkpoint)
    curve.round(5).to_csv(out / "loss.csv", index=False)
    save_classifier(model, tokenizer, description, out)
    shift = shift_for(load_scorer(str(out), hardware), false_alarm_budgets(corpora))
    shift_main_score(model, shift)
    save_classifier(model, tokenizer, description, out)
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


def _job(
    trainer: ClassifierTrainer,
    training: pd.DataFrame,
    validation: pd.DataFrame,
    recipe: Recipe,
    output: OutputFolder,
) -> Job:
    seen, unseen = trainer.encode(training), trainer.encode(validation)
    kinds = [trainer.labels.index(kind) for kind in KINDS]
    # The two sides of a pair must meet in one batch, so they are dealt out as one.
    unit = training["pair"].fillna(pd.Series(-1 - training.index))
    units = [list(rows) for rows in training.groupby(unit).indices.values()]

    def loss(batch: list[int]) -> torch.Tensor:
        dealt = sorted((units[at] for at in batch), key=len, reverse=True)
        logits, targets = trainer.predict(seen, [row for rows in dealt for row in rows])
        paired = 2 * sum(len(rows) == 2 for rows in dealt)
        # Where a source rules out one kind of abuse, the text is as toxic as its worst other kind.
        believed = (_SHARPNESS * logits[:, kinds].detach()).sigmoid()
        worst = believed.where(targets[:, kinds].isnan(), targets[:, kinds]).amax(1)
        worst[:paired] = worst[:paired].view(-1, 2).amin(1).repeat_interleave(2)
        targets[:, 0] = worst.where(targets[:, 0].isnan(), targets[:, 0])
        # Tied as logits: steering goes by rank, so 0.04 against 0.08 counts too.
        sides = logits[:paired, 0]
        apart = functional.smooth_l1_loss(sides[::2], sides[1::2], reduction="sum", beta=0.5)
        return trainer.loss(logits, targets) + _TIE_WEIGHT * apart / len(logits)

    return Job(
        model=trainer.model,
        batches=length_grouped_batches(
            [max(len(seen[0][row]) for row in rows) for rows in units], recipe
        ),
        loss=loss,
        validate=lambda: trainer.validate(unseen),
        epochs=recipe.epochs,
        learning_rate=recipe.learning_rate or 5e-4,
        seed=recipe.seed,
        recipe=output.made_from,
    )
