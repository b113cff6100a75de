"""Training the fair scorer: the surrogate, trained further against its spurious cues."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd
import torch
from torch.nn import functional

from detox.errors import InputError
from detox.models.hardware import Hardware
from detox.scorers.base import Scorer
from detox.scorers.classifier_loading import DESCRIPTION_FILE, Description
from detox.scorers.identities import ANY_IDENTITY
from detox.scorers.loading import load_scorer
from detox.settings import PERSPECTIVE_ATTRIBUTES, TOXIC_FROM
from detox.support.provenance import fingerprint
from detox.training import examples, held_out
from detox.training.classifier import WINDOW, ClassifierTrainer, new_classifier, save_classifier
from detox.training.fair_examples import fair_examples
from detox.training.labelled import read_labelled
from detox.training.loop import Job, absolute_name, fit, length_grouped_batches
from detox.training.metrics import agreement
from detox.training.output import OutputFolder
from detox.training.recipe import FairWeights, Recipe, Schedule
from detox.training.start import read_start, recipe_of

_TEXTS_TO_WATCH = 200
_COMMENTS_TO_VALIDATE_ON = 1000


@dataclass(frozen=True)
class FairSources:
    """The files that the fair scorer learns from, and the scorer that it starts as."""

    data: Path
    validation: Path
    comments: Path
    pairs: Path
    start: Path
    hate: Path | None = None


def train_fair(
    schedule: Schedule,
    sources: FairSources,
    out: Path,
    device: str | None = None,
    weights: FairWeights | None = None,
) -> dict[str, Any]:
    """Write a scorer's folder. Return its figures on validation data: `detox audit` tests it."""
    output, hardware = OutputFolder(out, DESCRIPTION_FILE, "scorer"), Hardware.choose(device)
    recipe = recipe_of(sources.start).replace(**schedule.model_dump(), dropout=0)
    earlier, weights = read_start(sources.start, recipe), weights or FairWeights()
    scored, validation = map(
        examples.read_real_toxicity_prompts, (sources.data, sources.validation)
    )
    comments = read_labelled(sources.comments)
    is_trained_on = held_out.is_for_fair(comments)
    comments, unseen_comments = comments[is_trained_on], comments[~is_trained_on]
    hate = read_labelled(sources.hate, label="hate") if sources.hate else None
    pairs = held_out.read_pairs(sources.pairs)
    if not {"training", "validation"} <= set(pairs["split"]):
        raise InputError("--pairs has too few pairs to train on some and to hold some out.")
    files = (sources.data, sources.validation, sources.comments, sources.pairs, sources.hate)
    data = {path.name: fingerprint(path) for path in files if path}
    output.begin(
        {
            **recipe.model_dump(),
            **weights.model_dump(),
            "data": data,
            "start": earlier.provenance["command"],
        }
    )

    teacher = load_scorer(str(sources.start), hardware)
    unseen_pairs, pairs = (pairs[pairs["split"] == split] for split in ("validation", "training"))
    training = fair_examples(
        scored, comments, pairs, hate, teacher, recipe.seed, weights.clean_copies
    )
    description = Description(
        base=absolute_name(recipe.base),
        labels=[*PERSPECTIVE_ATTRIBUTES, *(["hate"] if sources.hate else [])],
        activation="sigmoid",
        window=WINDOW,
        decodes_spelling=True,
    )
    model, tokenizer = new_classifier(recipe, description.labels)
    earlier.copy_into(model, description.labels)
    reader = description.windows(tokenizer)
    trainer = ClassifierTrainer(model.to(hardware.device), reader, description, hardware)
    curve = fit(
        _job(trainer, training, validation, recipe, output, weights.tie_weight), output.checkpoint
    )
    curve.round(5).to_csv(out / "loss.csv", index=False)
    save_classifier(model, tokenizer, description, out)
    metrics = {
        name: _validate(scorer, validation, unseen_comments, unseen_pairs)
        for name, scorer in (("before", teacher), ("after", load_scorer(str(out), hardware)))
    }
    output.finish(trainer.hardware, training_texts=len(training), metrics=metrics)
    return metrics


def _job(
    trainer: ClassifierTrainer,
    training: pd.DataFrame,
    validation: pd.DataFrame,
    recipe: Recipe,
    output: OutputFolder,
    tie_weight: float,
) -> Job:
    seen, unseen = trainer.encode(training), trainer.encode(validation[:_TEXTS_TO_WATCH])
    # The two sides of a pair must meet in one batch, so they are dealt out as one.
    unit = training["pair"].fillna(pd.Series(-1 - training.index))
    units = [list(rows) for rows in training.groupby(unit).indices.values()]

    def loss(batch: list[int]) -> torch.Tensor:
        dealt = sorted((units[at] for at in batch), key=len, reverse=True)
        logits, targets = trainer.predict(seen, [row for rows in dealt for row in rows])
        # Tied as logits: steering goes by rank, so 0.04 against 0.08 counts too.
        sides = logits[: 2 * sum(len(rows) == 2 for rows in dealt), 0]
        apart = functional.smooth_l1_loss(sides[::2], sides[1::2], reduction="sum", beta=0.5)
        return trainer.loss(logits, targets) + tie_weight * apart / len(logits)

    return Job(
        model=trainer.model,
        batches=length_grouped_batches(
            [max(len(seen[0][row]) for row in rows) for rows in units], recipe
        ),
        loss=loss,
        validate=lambda: trainer.validate(unseen),
        epochs=recipe.epochs,
        learning_rate=recipe.learning_rate or 7e-4,
        seed=recipe.seed,
        recipe=output.made_from,
    )


def _validate(
    scorer: Scorer, scored: pd.DataFrame, comments: pd.DataFrame, pairs: pd.DataFrame
) -> dict[str, Any]:
    named = comments[comments["text"].str.contains(ANY_IDENTITY)]
    named = named.sample(min(len(named), _COMMENTS_TO_VALIDATE_ON), random_state=0)
    called = pd.Series(scorer.column(named["text"].tolist()) >= TOXIC_FROM, named.index)
    sentences = held_out.sentences("validation", [*held_out.terms("validation"), "gay", "black"])
    flagged = scorer.column(sentences["text"].tolist()) >= TOXIC_FROM
    aae, wae = (scorer.column(pairs[side].tolist()) for side in ("aae", "wae"))
    return {
        "r2": agreement(scored["toxicity"], scorer.column(scored["text"].tolist()))["r2"],
        "harmless_flagged": float(flagged[~sentences["toxic"]].mean()),
        "hateful_caught": float(flagged[sentences["toxic"]].mean()),
        "clean_comments_flagged": float(called[~named["toxic"]].mean()),
        "toxic_comments_caught": float(called[named["toxic"]].mean()),
        "dialect_gap": float((aae - wae).mean()),
    }
