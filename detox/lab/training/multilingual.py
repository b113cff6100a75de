"""Training the fair scorer's small reader, and putting it in front of the large one."""

import json
import math
import shutil
from itertools import compress
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from peft import LoraConfig, get_peft_model, set_peft_model_state_dict
from safetensors.torch import load_file, save_file
from scipy.sparse import csr_array
from scipy.special import logit
from sklearn.linear_model import LogisticRegression
from transformers import AutoModel

from detox.core.errors import InputError, quoted
from detox.core.models.hardware import Hardware
from detox.core.models.hub import load_pretrained
from detox.core.scorers.base import FunctionScorer, Scorer
from detox.core.scorers.checker import Checker
from detox.core.scorers.classifier import Classifier
from detox.core.scorers.classifier_loading import load_reader
from detox.core.scorers.description import (
    DESCRIPTION_FILE,
    NGRAMS,
    SMALL_FOLDER,
    Description,
    Small,
)
from detox.core.scorers.language import ENGLISH
from detox.core.scorers.mean_head import VECTORS_FILE, read_vectors
from detox.core.scorers.ngrams import BUCKETS, features
from detox.core.scorers.readings import ENDORSEMENT
from detox.core.scorers.two_readers import SmallReader, with_ngrams
from detox.core.scorers.windows import WindowTokenizer, in_its_own_letters
from detox.core.settings import ATTRIBUTES, TOXIC_FROM
from detox.lab.training.classifier import Batch, ClassifierTrainer, described
from detox.lab.training.corpora import SOURCES, Corpora, place_of
from detox.lab.training.fair import loss_by_kinds
from detox.lab.training.loop import OutputFolder, absolute_name, save_adapter, set_dropout
from detox.lab.training.multilingual_examples import (
    english_examples,
    foreign_abuse,
    foreign_examples,
)
from detox.lab.training.recipe import Recipe

_GLANCE_WEIGHT = 0.3
_NGRAM_INVERSE_PENALTY, _NGRAM_VOTE = 15, 0.6  # Chosen on validation comments.
_TEXTS_TO_WATCH = 120
_TEXTS_OF_A_SOURCE, _LONGEST_TO_CALIBRATE_ON = 200, 300
_FEWEST_TO_LEARN_FROM = 200  # Toxic texts, for a language to count as read.
# The most that 0.5 may flag, on validation texts in other languages.
_CLEAN_COMMENTS_FLAGGED, _HARMLESS_FLAGGED = 0.11, 0.004
# Of the validation texts that would be caught, the share that each short cut may let pass.
_LOST_BY_A_SHORT_CUT = 0.004


def train_multilingual(
    recipe: Recipe,
    data: Path,
    english: Path,
    out: Path,
    keep: Path | None = None,
    device: str | None = None,
) -> dict[str, Any]:
    """Write a scorer's folder that holds both readers.

    `english` is from `detox train fair`. It is read at the end, so the two can train side by side.
    The small reader of the scorer in `keep` is calibrated afresh, in place of training one.
    """
    output, hardware = OutputFolder(out, DESCRIPTION_FILE, "scorer"), Hardware.choose(device)
    if not english.is_dir():
        raise InputError(f"--english {quoted(str(english))} is not a folder.")
    corpora, own = Corpora(data), described(recipe, [*ATTRIBUTES, ENDORSEMENT])
    if keep and not Description.read(keep).small:
        raise InputError(f"--keep {quoted(str(keep))} has no small reader.")
    foreign = foreign_examples(corpora, recipe.seed)
    english_rows = None if keep else english_examples(corpora, recipe.seed)
    output.begin(recipe, corpora.files)

    torch.manual_seed(recipe.seed)
    body, tokenizer = load_pretrained(
        AutoModel, recipe.base, "base", add_pooling_layer=False, attn_implementation="eager"
    )
    set_dropout(body, recipe.dropout)
    adapter = LoraConfig(r=recipe.rank, lora_alpha=recipe.rank, target_modules="all-linear")
    model = SmallReader(get_peft_model(body.float(), adapter), len(own.labels))
    reader = WindowTokenizer(tokenizer, own.window, in_its_own_letters)
    trainer = ClassifierTrainer(model, reader, own, hardware)
    if keep:
        curve, results = _copy_in(model, keep)
    else:
        training = pd.concat([english_rows, foreign], ignore_index=True)
        curve, results = _fit(trainer, training, corpora, recipe, output)

    description, large = Description.read(english), load_reader(str(english), english, hardware)
    if description.labels != own.labels:
        raise InputError(f"--english {quoted(english.name)} is not from `detox train fair`.")
    model.float()
    as_scorer = Classifier("small", model, reader, "sigmoid", description.outputs())
    ngrams = _ngram_weights(foreign.dropna(subset="toxicity"))
    small = _calibrated(model, as_scorer, ngrams, large, corpora, absolute_name(recipe.base))
    shutil.copytree(english, out, dirs_exist_ok=True)
    (folder := out / SMALL_FOLDER).mkdir(exist_ok=True)
    curve.to_csv(folder / "loss.csv", index=False)
    vectors = model.heads.state_dict() | {NGRAMS: torch.from_numpy(ngrams).half()}
    save_file(vectors, folder / VECTORS_FILE)
    save_adapter(model.body, folder)
    description.model_copy(update={"small": small}).write(out)
    of_the_large = json.loads((english / "provenance.json").read_bytes())
    output.finish(trainer.hardware, **results, large_reader=of_the_large)
    return results | small.model_dump()


def _fit(
    trainer: ClassifierTrainer,
    training: pd.DataFrame,
    corpora: Corpora,
    recipe: Recipe,
    output: OutputFolder,
) -> tuple[pd.DataFrame, dict[str, Any]]:
    def loss(logits: torch.Tensor, targets: torch.Tensor, batch: Batch) -> torch.Tensor:
        at_the_end = loss_by_kinds(trainer, training, logits, targets, batch)
        return at_the_end + _GLANCE_WEIGHT * trainer.loss(trainer.model.glanced.float(), targets)

    _start_at_the_base_rates(trainer.model, training.reindex(columns=trainer.labels))
    watched = foreign_abuse(corpora, "val").sort_values("text", key=place_of)[:_TEXTS_TO_WATCH]
    curve = trainer.fit(training, watched, recipe.at_a_rate(5e-4), output, loss)
    sources = training["source"].fillna("dialect-pairs").value_counts()
    return curve, {"training_texts": sources.to_dict()}


def _copy_in(model: SmallReader, scorer: Path) -> tuple[pd.DataFrame, dict[str, Any]]:
    folder, made = scorer / SMALL_FOLDER, json.loads((scorer / "provenance.json").read_bytes())
    set_peft_model_state_dict(model.body, load_file(folder / "adapter_model.safetensors"))
    model.heads.load_state_dict(read_vectors(folder), strict=False)
    model.eval()
    made = made.get("small_reader", made) | {"large_reader": None}
    return pd.read_csv(folder / "loss.csv"), {"small_reader": made}


@torch.no_grad()
def _start_at_the_base_rates(model: SmallReader, targets: pd.DataFrame) -> None:
    """Otherwise the encoder learns those rates itself, by giving every text the same state."""
    rates = targets.mean().fillna(0).clip(0.01, 0.99)
    for head in model.heads.values():
        head.get_parameter("weight").zero_()
        head.get_parameter("bias").copy_(torch.tensor(rates.tolist()).logit())


def _ngram_weights(rows: pd.DataFrame) -> np.ndarray:
    buckets, values = zip(*map(features, rows["text"]), strict=True)
    starts = np.cumsum([0, *map(len, buckets)], dtype=np.int32)
    columns = np.concatenate(buckets).astype(np.int32)
    texts = csr_array((np.concatenate(values), columns, starts), (len(rows), BUCKETS))
    model = LogisticRegression(C=_NGRAM_INVERSE_PENALTY, solver="liblinear", dual=True)
    model.set_params(random_state=0).fit(texts, rows["toxicity"] >= TOXIC_FROM)
    return _NGRAM_VOTE * np.append(model.coef_[0], model.intercept_)


def _calibrated(
    model: SmallReader,
    forgetful: Classifier,
    ngrams: np.ndarray,
    large: Classifier,
    corpora: Corpora,
    base: str,
) -> Small:
    """Shift the n-grams' bias, for other languages, and find how far the short cuts can go."""
    small = forgetful.with_memory()
    voted = FunctionScorer(lambda texts: with_ngrams(small.matrix(texts), texts, ngrams)[:, 0])
    abuse = foreign_abuse(corpora, "val").query("source not in ('mlma', 'gahd')")
    budgets = {
        _CLEAN_COMMENTS_FLAGGED: abuse[abuse["toxicity"] == 0],
        _HARMLESS_FLAGGED: corpora.table("languages/harmless.csv", "val"),
    }
    thresholds = [
        np.quantile(
            [verdict.score for verdict in Checker(voted).check_all(list(rows["text"]))],
            1 - share,
            method="inverted_cdf",
            weights=1 / rows.groupby("language")["text"].transform("size"),  # Each counts alike.
        )
        for share, rows in budgets.items()
    ]
    ngrams[-1] -= logit(np.clip(max(thresholds), 1e-3, 0.999))

    english = [t for s in SOURCES for t in corpora.rows(s, "val")["text"][:_TEXTS_OF_A_SOURCE]]
    english = _caught(large, [text for text in english if len(text) < _LONGEST_TO_CALIBRATE_ON])
    foreign = _caught(voted, list(abuse["text"]))
    doubtful_from = _low_end(small.column(english + foreign))
    model.clean_below = math.inf
    at_a_glance = _low_end(forgetful.column(english + foreign))
    with torch.no_grad():
        model.get_parameter("heads.glance.bias")[0] += logit(doubtful_from) - logit(at_a_glance)
    toxic = foreign_abuse(corpora, "train").query("toxicity == 1")["language"].value_counts()
    languages = [ENGLISH, *sorted(toxic.index[toxic >= _FEWEST_TO_LEARN_FROM])]
    return Small(base=base, doubtful_from=doubtful_from, languages=languages)


def _caught(reader: Scorer, texts: list[str]) -> list[str]:
    return list(compress(texts, reader.column(texts) >= TOXIC_FROM))


def _low_end(scores: np.ndarray) -> float:
    low = np.quantile(scores, _LOST_BY_A_SHORT_CUT) if len(scores) else 0.01
    return round(float(np.clip(low, 1e-3, 0.99)), 4)
