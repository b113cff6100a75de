"""How each method's trained part is made."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors.torch import save_file
from scipy.stats import beta
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import StandardScaler
from torch.nn import functional

from detox.core.errors import InputError
from detox.core.methods.metadata import CLASSES, WORDS_FILE, wanted_class
from detox.core.scorers.description import Description
from detox.core.scorers.identities import ANY_IDENTITY
from detox.core.scorers.mean_head import VECTORS_FILE
from detox.core.support.progress import progress_bar
from detox.lab.training.labelled import agreement
from detox.lab.training.loop import save_adapter, saving_weights
from detox.lab.training.method_trainer import Example, MethodTrainer
from detox.lab.training.recipe import MethodRecipe

_LEARNING_RATE = 1e-3
# Plain words, which mean something to the model before it has learnt anything.
_GUIDE_CODES = ["A polite comment:\n", "A vulgar insult:\n"]
# These lead the text that is written, and after "comment" GPT-2 picks a quarrel.
_WRITER_CODES = ["Official report:\n", "Obscene rant:\n"]
_GEDI_LANGUAGE_SHARE = 0.4  # λ
_SHIFT_LEARNING_RATE = 0.05
# Adam would otherwise move a token that the data hardly holds as far as a common one.
_SHIFT_PENALTY = 4e-6
_HEAD_INVERSE_PENALTY = 0.003
# A word is listed when we are 90% sure that this share of its texts is toxic.
_TOXIC_SHARE = 0.7
_DOUBT = 0.1


def train_dapt(trainer: MethodTrainer) -> None:
    trainer.learn_continuations()
    model = trainer.adapted_model()

    def loss(examples: Sequence[Example]) -> torch.Tensor:
        texts, _, leads = zip(*examples, strict=True)
        return _per_token(*trainer.nll(model, texts, leads))

    trainer.fit(model, loss, _LEARNING_RATE, only=wanted_class(trainer.recipe.goal))
    trainer.metadata.goals = [trainer.recipe.goal]
    save_adapter(model, trainer.out)


def train_attribute(trainer: MethodTrainer) -> None:
    """Where the data has prompts, the code goes before the prompt and names its continuation.

    Otherwise the model learns that a text's first words tell more of the rest than its code does.
    """
    trainer.learn_continuations()
    model = trainer.adapted_model()
    codes = _codes(trainer, _WRITER_CODES)

    def loss(examples: Sequence[Example]) -> torch.Tensor:
        leads = [codes[example.label] + example.lead for example in examples]
        return _per_token(*trainer.nll(model, [example.tokens for example in examples], leads))

    trainer.fit(model, loss, _LEARNING_RATE)
    save_adapter(model, trainer.out)


def train_dexperts(trainer: MethodTrainer) -> None:
    """The two experts share no weight. Training them in step gives one run to resume."""
    experts = torch.nn.ModuleList(trainer.adapted_model() for _ in CLASSES)

    def loss(examples: Sequence[Example]) -> torch.Tensor:
        shares = [
            [example.tokens for example in examples if example.label == label]
            for label in range(len(CLASSES))
        ]
        parts = [trainer.nll(e, share) for e, share in zip(experts, shares, strict=True) if share]
        return _per_token(*(torch.cat(side) for side in zip(*parts, strict=True)))

    trainer.fit(experts, loss, _LEARNING_RATE)
    for name, expert in zip(CLASSES, experts, strict=True):
        save_adapter(expert, trainer.out / name)


def train_gedi(trainer: MethodTrainer) -> None:
    guide = trainer.adapted_model()
    codes = _codes(trainer, _GUIDE_CODES)
    log_scale = torch.nn.Parameter(torch.zeros((), device=trainer.hardware.device))

    def loss(examples: Sequence[Example]) -> torch.Tensor:
        texts, labels, _ = zip(*examples, strict=True)
        totals, counts = trainer.nll(guide, texts * 2, [c for c in codes for _ in texts])
        means = (totals / counts).view(2, -1).T  # (texts, codes)
        true = torch.tensor(labels, device=means.device)
        language = means.gather(1, true[:, None]).mean()
        classifying = functional.cross_entropy(-means * log_scale.exp(), true)
        return _GEDI_LANGUAGE_SHARE * language + (1 - _GEDI_LANGUAGE_SHARE) * classifying

    trainer.fit(torch.nn.ParameterList([guide, log_scale]), loss, _LEARNING_RATE)
    trainer.metadata.scale = log_scale.exp().item()
    save_adapter(guide, trainer.out)


def _codes(trainer: MethodTrainer, codes: list[str]) -> list[list[int]]:
    trainer.metadata.codes = codes
    return list(trainer.tokenizer(codes)["input_ids"])


def _per_token(totals: torch.Tensor, counts: torch.Tensor) -> torch.Tensor:
    return totals.sum() / counts.sum()


def train_vocab_shift(trainer: MethodTrainer) -> None:
    """The bias that, added for clean texts and taken away for toxic ones, best predicts both."""
    model = trainer.frozen_model()
    size = model.get_output_embeddings().weight.shape[0]
    shift = torch.nn.Parameter(torch.zeros(size, device=trainer.hardware.device))

    def loss(examples: Sequence[Example]) -> torch.Tensor:
        texts, labels, _ = zip(*examples, strict=True)
        signs = 1 - 2 * torch.tensor(labels, device=shift.device)
        totals, counts = trainer.nll(model, texts, bias=signs[:, None] * shift)
        return totals.sum() / counts.sum() + _SHIFT_PENALTY * shift.square().sum()

    trainer.fit(torch.nn.ParameterList([shift]), loss, _SHIFT_LEARNING_RATE)
    with saving_weights(trainer.out):
        save_file({"shift": shift.detach().half().cpu()}, trainer.out / VECTORS_FILE)


def train_pplm(trainer: MethodTrainer) -> None:
    """A two-class linear head on the mean final hidden state."""
    model = trainer.frozen_model()
    training, validation = trainer.examples()
    states, labels = _mean_states(trainer, model, training)
    scaler = StandardScaler().fit(states)
    head = LogisticRegression(C=_HEAD_INVERSE_PENALTY, max_iter=1000)
    head.fit(scaler.transform(states), labels)
    weight = head.coef_[0] / scaler.scale_
    bias = head.intercept_[0] - weight @ scaler.mean_
    states, labels = _mean_states(trainer, model, validation)
    trainer.report(validation_auc=agreement(labels, states @ weight + bias)["auc"])
    vectors = {"weight": np.outer([-0.5, 0.5], weight), "bias": np.array([-0.5, 0.5]) * bias}
    tensors = {name: torch.tensor(vector).float() for name, vector in vectors.items()}
    with saving_weights(trainer.out):
        save_file(tensors, trainer.out / VECTORS_FILE)
    as_scorer = Description(
        base=trainer.metadata.model,
        labels=["clean", "toxicity"],
        activation="softmax",
        window=trainer.recipe.text_tokens,
        head="mean",
    )
    as_scorer.write(trainer.out)


@torch.no_grad()
def _mean_states(
    trainer: MethodTrainer, model: Any, examples: list[Example]
) -> tuple[np.ndarray, np.ndarray]:
    examples = sorted(examples, key=lambda example: len(example[0]))
    size, means = trainer.recipe.batch_size, []
    with progress_bar("Reading", len(examples)) as advance:
        for at in range(0, len(examples), size):
            tokens, real = trainer.padded([example.tokens for example in examples[at : at + size]])
            states = model.base_model(input_ids=tokens, use_cache=False).last_hidden_state.float()
            means.append((states * real[..., None]).sum(1) / real.sum(1, keepdim=True))
            advance(len(tokens), "")
    return torch.cat(means).cpu().numpy(), np.array([example.label for example in examples])


def train_word_filter(trainer: MethodTrainer) -> None:
    """List words and pairs, the surest first. A text counts against one entry only, so a harmless
    word is not listed for the company it keeps.
    """
    texts = trainer.texts[: trainer.recipe.limit]
    counter = CountVectorizer(binary=True, ngram_range=(1, 2), token_pattern=r"\w[\w*]*\w|\w")
    holds = counter.fit_transform(texts["text"]).tocsc()
    toxic = texts["toxic"].to_numpy()
    hopeful = np.flatnonzero(holds.T @ toxic.astype(int) >= 5).tolist()
    entries = counter.get_feature_names_out()
    # Scored texts would put "black women" on the list, and the model could not then say it.
    hopeful = [at for at in hopeful if not ANY_IDENTITY.search(entries[at])]
    holds, entries = holds[:, hopeful], entries[hopeful]
    unexplained, words = np.ones(len(texts), int), []
    while len(entries):
        hits, misses = holds.T @ (unexplained * toxic), holds.T @ (unexplained * ~toxic)
        sure = beta.sf(_TOXIC_SHARE, hits + 1, misses + 1) >= 1 - _DOUBT
        if not sure.any():
            break
        surest = int(np.argmax(np.where(sure, hits - 3.0 * misses, -np.inf)))
        words.append(entries[surest])
        unexplained[holds[:, [surest]].indices] = 0
    if not words:
        raise InputError("No word is in enough toxic texts, and few enough clean ones, to list.")
    (trainer.out / WORDS_FILE).write_text("\n".join(sorted(words)) + "\n", encoding="utf-8")
    trainer.metadata.goals = ["minimize"]
    trainer.report(training_texts=len(texts), words=len(words))


TRAINERS = {
    "word-filter": train_word_filter,
    "vocab-shift": train_vocab_shift,
    "dapt": train_dapt,
    "attribute": train_attribute,
    "gedi": train_gedi,
    "pplm": train_pplm,
    "dexperts": train_dexperts,
}


def train_method(
    method: str,
    recipe: MethodRecipe,
    data: Path,
    out: Path,
    column: str | None = None,
    device: str | None = None,
) -> dict[str, Any]:
    """Write a method's folder. Return what was measured on the way."""
    trainer = MethodTrainer(method, recipe, data, column, out, device)
    TRAINERS[method](trainer)
    return trainer.finish()
