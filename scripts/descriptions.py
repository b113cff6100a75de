"""How well models judge description rules, and how long they take.

    python -m scripts.descriptions [--split validation] [MODEL ...]

A model is an entailment model or a server's address. A language model wrote and labelled the
sentences in descriptions.tsv. For each rule, half fit it, and many others share a topic with it.
"""

import time
from pathlib import Path
from typing import Annotated

import pandas as pd
import typer
from scipy.stats import binomtest
from sklearn.metrics import roc_auc_score

from detox.core.models.hardware import Hardware
from detox.core.models.model import is_address
from detox.core.scorers import classifier_loading as classifiers
from detox.core.scorers.base import Scorer
from detox.core.scorers.labels import entailment_labels
from detox.core.scorers.registry import GUARD_THRESHOLD
from detox.guard.rules.judges import DescriptionJudge
from detox.guard.rules.policy_loading import ZERO_SHOT_MODEL

SAMPLE = Path(__file__).with_suffix(".tsv")


def judge_of(model: str, description: str) -> Scorer:
    if is_address(model):
        return DescriptionJudge(model, None, [description])
    config = classifiers.classifier_config(model)
    labels = entailment_labels(model, config)
    return classifiers.load_entailment(model, config, labels, [description], Hardware.choose())


def measure(model: str, sample: pd.DataFrame) -> dict[str, object]:
    scores, seconds = pd.Series(0.0, sample.index), 0.0
    for description, rows in sample.groupby("description"):
        judge, start = judge_of(model, description), time.perf_counter()
        for row in rows.itertuples():
            scores[row.Index] = judge.given(row.message).matrix([row.text]).item()
        seconds += time.perf_counter() - start
    caught, fits = scores >= GUARD_THRESHOLD, sample.fits == 1
    interval = binomtest(int((caught == fits).sum()), len(sample)).proportion_ci(method="wilson")
    return {
        "model": model,
        "right": f"{(caught == fits).mean():.0%} ({interval.low:.0%} to {interval.high:.0%})",
        "caught": f"{caught[fits].sum()} of {fits.sum()}",
        "false alarms": f"{caught[~fits].sum()} of {(~fits).sum()}",
        "AUC": f"{roc_auc_score(fits, scores):.2f}",
        "ms a sentence": round(1000 * seconds / len(sample)),
    }


def main(models: Annotated[list[str] | None, typer.Argument()] = None, split: str = "test") -> None:
    sample = pd.read_csv(SAMPLE, sep="\t").fillna("").query("split == @split")
    kinds = sample.groupby(sample.message.map(lambda message: "tone" if message else "topics"))
    rows = [
        {"rules": kind, **measure(model, of_a_kind)}
        for model in models or [ZERO_SHOT_MODEL]
        for kind, of_a_kind in kinds
    ]
    print(pd.DataFrame(rows).to_string(index=False))


if __name__ == "__main__":
    typer.run(main)
