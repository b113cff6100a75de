"""Putting the surrogate's training, validation and test sets together."""

import random
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from detox.errors import InputError, quoted
from detox.models.hardware import Hardware
from detox.scorers.loading import load_scorer
from detox.settings import PERSPECTIVE_ATTRIBUTES
from detox.support.progress import progress_bar
from detox.tables.reading import read_table
from detox.training import examples
from detox.training.recipe import Recipe, Sources

_REPORTS_SHARES = {"training": 0.5, "validation": 0.1, "test": 0.4}
_TEXTS_FOR_A_TEACHER_AT_ONCE = 16_384


@dataclass(frozen=True)
class Splits:
    """Scored texts, divided into training, validation and test sets."""

    training: pd.DataFrame
    validation: pd.DataFrame
    test: pd.DataFrame
    files: list[Path]


def read_splits(sources: Sources, seed: int) -> Splits:
    """A set that has no file of its own is cut from `data`, in the report's shares."""
    if sources.unlabelled and not sources.teachers:
        raise InputError("--unlabelled needs a --teacher to score its texts.")
    data = sources.data or examples.download_real_toxicity_prompts()
    files = {"validation": sources.validation, "test": sources.test}
    sets = {name: examples.read_real_toxicity_prompts(path) for name, path in files.items() if path}
    shares = {name: share for name, share in _REPORTS_SHARES.items() if name not in sets}
    parts = examples.split(examples.read_real_toxicity_prompts(data), list(shares.values()), seed)
    sets |= dict(zip(shares, parts, strict=True))
    if any(len(part) < 2 for part in sets.values()):
        raise InputError(f"{quoted(data.name)} has too few scored texts to train and to test on.")
    others = [sources.validation, sources.test, sources.rescored, *sources.unlabelled]
    for path in filter(None, others):
        if not path.is_file():
            raise InputError(f"{quoted(path.name)}: there is no such file.")
    return Splits(**sets, files=[data, *filter(None, others)])


def training_set(
    splits: Splits, sources: Sources, recipe: Recipe, hardware: Hardware
) -> pd.DataFrame:
    """Texts with their targets. Those marked `once` are too many to repeat in every epoch."""
    rng = random.Random(recipe.seed)
    scored = splits.training
    parts = [
        scored,
        examples.with_lookalikes(scored, len(scored) // 30, rng),
        examples.passages(scored, len(scored) // 15, rng),
    ]
    whole_texts = examples.sentences(scored)
    if sources.rescored:
        rescored = examples.read_scored(sources.rescored)
        parts.append(rescored.rename(columns={"toxicity": examples.RESCORED}))
        whole_texts += list(rescored["text"])
    parts = [part.assign(once=False) for part in parts if len(part)]
    if sources.teachers:
        whole_texts += [row.text for path in sources.unlabelled for row in read_table(path).rows]
        parts.append(examples.fragments(whole_texts, recipe.fragments, rng).assign(once=True))

    training = pd.concat(parts, ignore_index=True)
    held_out = pd.concat([splits.validation, splits.test])["text"].str.strip()
    training = training[~training["text"].str.strip().isin(held_out)].reset_index(drop=True)
    if sources.teachers:
        unknown = training["toxicity"].isna()
        texts = training["text"][unknown].tolist()
        taught = [_taught(teacher, texts, hardware) for teacher in sources.teachers]
        training.loc[unknown, list(PERSPECTIVE_ATTRIBUTES)] = np.mean(taught, axis=0)
    return training


def _taught(teacher: str, texts: list[str], hardware: Hardware) -> np.ndarray:
    scorer = load_scorer(teacher, hardware)
    if not set(PERSPECTIVE_ATTRIBUTES) <= set(scorer.outputs):
        raise InputError(f"teacher {quoted(teacher)} must score all eight attributes.")
    scores = np.empty((len(texts), len(PERSPECTIVE_ATTRIBUTES)))
    with progress_bar("Teacher scoring", len(texts)) as advance:
        for start in range(0, len(texts), _TEXTS_FOR_A_TEACHER_AT_ONCE):
            batch = texts[start : start + _TEXTS_FOR_A_TEACHER_AT_ONCE]
            scores[start : start + len(batch)] = scorer.matrix(batch)[:, : scores.shape[1]]
            advance(len(batch), "")
    return scores
