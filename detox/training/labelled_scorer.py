"""Training a scorer on texts that are each labelled good or bad: the judge, or a user's own."""

import logging
import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pandas as pd
from scipy.stats import mannwhitneyu
from sklearn.model_selection import StratifiedKFold

from detox.models.hardware import Hardware
from detox.scorers.classifier_loading import DESCRIPTION_FILE, Description
from detox.scorers.loading import load_scorer
from detox.support.provenance import fingerprint
from detox.training import held_out
from detox.training.classifier import WINDOW, ClassifierTrainer, new_classifier, save_classifier
from detox.training.judge_examples import identity_examples
from detox.training.labelled import read_labelled, with_validation
from detox.training.loop import Job, absolute_name, fit, length_grouped_batches
from detox.training.metrics import agreement
from detox.training.output import OutputFolder
from detox.training.recipe import Recipe

# With fewer texts, none can be spared: each is held out in turn, and the final scorer sees all.
_FEW_TEXTS = 400
_FOLDS = 3
_FEWEST_STEPS = 48
_NEAR_CHANCE = 0.7  # An AUC.


@dataclass(frozen=True)
class LabelledData:
    """The files, and how to read them."""

    path: Path
    column: str | None = None
    label: str | None = None
    bad: str | None = None
    tests: Sequence[Path] = ()
    # For a judge: leave out the fair scorer's rows, and add harmless mentions of minorities.
    impartial: bool = False

    def read(self, path: Path) -> pd.DataFrame:
        return read_labelled(path, self.column, self.label, self.bad)


def train_labelled_scorer(
    recipe: Recipe,
    data: LabelledData,
    out: Path,
    device: str | None = None,
    given: Sequence[str] = (),
) -> dict[str, Any]:
    """Write a scorer's folder, and return how it does on texts that it never saw.

    The batch size and the epochs are fitted to the data, unless `given` names them.
    """
    output, hardware = OutputFolder(out, DESCRIPTION_FILE, "scorer"), Hardware.choose(device)
    test_sets = {path.name: data.read(path) for path in data.tests}
    texts = data.read(data.path)
    description = Description(
        base=absolute_name(recipe.base) if recipe.rank else None,
        labels=["toxicity"],
        activation="sigmoid",
        window=WINDOW,
        subject=texts.attrs["subject"],
    )
    tested = {text.strip() for test in test_sets.values() for text in test["text"]}
    texts = texts[~texts["text"].str.strip().isin(tested)]
    if data.impartial:
        texts = texts[~held_out.is_for_fair(texts)]
    training, validation = with_validation(texts, recipe.seed)
    if are_few := len(texts) < _FEW_TEXTS:
        training = texts.reset_index(drop=True)
    if data.impartial:
        training = pd.concat(
            [training, identity_examples(training, recipe.seed)], ignore_index=True
        )
    recipe = _scheduled(recipe, len(training), given)
    files = {path.name: fingerprint(path) for path in (data.path, *data.tests)}
    impartial = {"impartial": True} if data.impartial else {}  # Older checkpoints lack the key.
    output.begin({**recipe.model_dump(exclude={"fragments"}), "data": files, **impartial})

    def trained(on: pd.DataFrame, checkpoint: Path) -> tuple[ClassifierTrainer, Any, pd.DataFrame]:
        model, tokenizer = new_classifier(recipe, description.labels)
        trainer = ClassifierTrainer(
            model.to(hardware.device), description.windows(tokenizer), description, hardware
        )
        return trainer, tokenizer, fit(_job(trainer, on, validation, recipe, output), checkpoint)

    trainer, tokenizer, curve = trained(training, output.checkpoint)
    curve.round(5).to_csv(out / "loss.csv", index=False)
    unseen = [] if are_few else [_predictions(trainer, validation)]
    folds = StratifiedKFold(
        min(_FOLDS, *texts["toxic"].value_counts()), shuffle=True, random_state=recipe.seed
    )
    for seen, held in folds.split(texts, texts["toxic"]) if are_few else ():
        with TemporaryDirectory() as folder:
            of_the_fold, *_ = trained(texts.iloc[seen], Path(folder, "checkpoint.pt"))
        unseen.append(_predictions(of_the_fold, texts.iloc[held]))
    save_classifier(trainer.model, tokenizer, description, out)
    metrics = _on_test_sets(out, test_sets, hardware) | {
        "held_out": _held_out(*np.concatenate(unseen, 1))
    }
    output.finish(trainer.hardware, training_texts=len(training), metrics=metrics)
    return metrics


def _scheduled(recipe: Recipe, texts: int, given: Sequence[str]) -> Recipe:
    """One pass over fifty texts is two steps, which teach nothing."""
    if "batch_size" not in given and texts < recipe.batch_size * _FEWEST_STEPS:
        recipe = recipe.replace(batch_size=8)
    epochs = math.ceil(_FEWEST_STEPS / math.ceil(texts / recipe.batch_size))
    return recipe if "epochs" in given else recipe.replace(epochs=max(recipe.epochs, epochs))


def _job(
    trainer: ClassifierTrainer,
    training: pd.DataFrame,
    validation: pd.DataFrame,
    recipe: Recipe,
    output: OutputFolder,
) -> Job:
    seen, unseen = trainer.encode(training), trainer.encode(validation)
    return Job(
        model=trainer.model,
        batches=length_grouped_batches([len(window) for window in seen[0]], recipe),
        loss=lambda rows: trainer.loss(*trainer.predict(seen, rows)),
        validate=lambda: trainer.validate(unseen),
        epochs=recipe.epochs,
        learning_rate=recipe.learning_rate or (8e-4 if recipe.rank else 2e-5),
        seed=recipe.seed,
        recipe=output.made_from,
    )


def _predictions(trainer: ClassifierTrainer, texts: pd.DataFrame) -> np.ndarray:
    """(labels and scores, texts)"""
    logits, targets = trainer.predict_all(trainer.encode(texts))
    return np.stack([targets[:, 0].cpu().numpy(), logits[:, 0].sigmoid().cpu().numpy()])


def _held_out(labels: np.ndarray, scores: np.ndarray) -> dict[str, Any]:
    is_bad, auc = labels >= 0.5, agreement(labels, scores)["auc"]
    could_be_luck = (
        auc is not None
        and mannwhitneyu(scores[is_bad], scores[~is_bad], alternative="greater").pvalue > 0.01
    )
    if auc is not None and (auc < _NEAR_CHANCE or could_be_luck):
        logging.getLogger("detox").warning(
            f"This scorer is near chance on texts that it never saw: its AUC is {auc:.2f}, where "
            "0.5 is guessing and 1 is perfect. Check the labels, or add more rows."
        )
    return {"texts": len(labels), "auc": auc, "accuracy": float(np.mean(is_bad == (scores >= 0.5)))}


def _on_test_sets(out: Path, tests: dict[str, pd.DataFrame], hardware: Hardware) -> dict[str, Any]:
    """Measure the saved files, loaded as the app loads them, on each file and corpus."""
    scorer = load_scorer(str(out), hardware)
    metrics = {}
    for name, test in tests.items():
        test = test.assign(predicted=scorer.column(test["text"].tolist()))
        corpora = {f"{name}: {corpus}": part for corpus, part in test.groupby("corpus") if corpus}
        for title, part in {name: test, **corpora}.items():
            metrics[title] = agreement(part["toxicity"], part["predicted"])
    return metrics
