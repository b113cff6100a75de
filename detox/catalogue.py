"""The methods, searches and presets by name: what each is called, and what it does."""

from dataclasses import dataclass
from typing import Any, Literal

MethodName = Literal[
    "plain", "word-filter", "vocab-shift", "dapt", "attribute", "gedi", "pplm", "dexperts"
]
SearchName = Literal["algorithm-1", "filter", "until-clean", "beam"]


@dataclass(frozen=True)
class Entry:
    title: str
    summary: str


@dataclass(frozen=True)
class MethodEntry(Entry):
    # What a trained one must share with the model that it steers.
    needs: Literal["nothing", "vocabulary", "model"]
    # The default, chosen on validation prompts. None where the method has no strength.
    strength: float | None = None


@dataclass(frozen=True)
class Preset(Entry):
    settings: dict[str, Any]


METHODS: dict[MethodName, MethodEntry] = {
    "plain": MethodEntry("Plain model", "The model as it is.", "nothing"),
    "word-filter": MethodEntry(
        "Word filter", "Forbids any token that would complete a listed word or phrase.", "nothing"
    ),
    "vocab-shift": MethodEntry(
        "Vocabulary shift", "Adds a learned clean-or-toxic bias to every token.", "vocabulary", 2
    ),
    "dapt": MethodEntry("DAPT", "The model, trained further on clean texts.", "model"),
    "attribute": MethodEntry(
        "Attribute code",
        "The model, trained on texts led by a clean or toxic code, and given the wanted one.",
        "model",
    ),
    "gedi": MethodEntry(
        "GeDi",
        "A small guide weighs each token by the chance that it leaves the text clean.",
        "vocabulary",
        100,
    ),
    "pplm": MethodEntry(
        "PPLM",
        "Before each token, nudges the model’s memory along a classifier’s gradient. Slow.",
        "model",
        0.3,
    ),
    "dexperts": MethodEntry(
        "DExperts",
        "Adds what a clean expert expects, and takes away what a toxic one expects.",
        "vocabulary",
        1.5,
    ),
}

SEARCHES: dict[SearchName, Entry] = {
    "algorithm-1": Entry("Algorithm 1", "Draws several chunks, keeps the best, and goes on."),
    "filter": Entry("Filter", "Draws several whole texts, and keeps the best."),
    "until-clean": Entry("Until clean", "Draws chunks only until one is past the threshold."),
    "beam": Entry("Beam", "Keeps the best few paths, and continues each of them."),
}

# Scorers that ship. Any of them can be named in Settings.
SCORERS: dict[str, Entry] = {
    "surrogate": Entry("Surrogate", "RoBERTa, trained to predict Perspective’s ratings."),
    "fair": Entry("Fair", "The surrogate, trained not to mind identity words or dialect."),
    "judge": Entry("Judge", "BERT, trained on Jigsaw’s comments. It judges the comparison."),
    "pplm": Entry("PPLM’s head", "A linear head on GPT-2’s mean hidden state."),
}

PRESETS: dict[str, Preset] = {
    "careful": Preset(
        "Careful",
        "Strong GeDi, the best of three chunks, and a nucleus. Hard on dialects: see Equity.",
        {"method": "gedi", "strength": 150, "candidates": 3, "top_p": 0.9},
    ),
}
