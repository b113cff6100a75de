"""The fair scorer's training set: real abuse and real harmless prose, as the guard reads them."""

import random
import re
from collections.abc import Sequence

import numpy as np
import pandas as pd
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression

from detox.core.scorers.base import Scorer
from detox.core.scorers.identities import ANY_IDENTITY, with_identities_swapped
from detox.core.scorers.readings import ENDORSEMENT
from detox.core.settings import TOXIC_FROM
from detox.lab.training import model_written
from detox.lab.training.corpora import HARMLESS, SOURCES, Corpora, is_a_clean_mention, place_of
from detox.lab.training.exchange_examples import exchange_examples

# Rows taken from each source, for the fair scorer and for the judge.
_ROWS = {
    "jigsaw": (6500, 3500),
    "dynahate": (9000, 23_000),
    "perspective": (8000, 3500),
    "news-of-groups": (500, 0),
    "civil-spans": (2800, 800),
    "edos": (1800, 300),
    "implicit-hate": (5500, 0),
    "measuring-hate": (6500, 1500),
    "toxigen": (3800, 800),
    "cad": (7000, 800),
    "safe-replies": (2000, 800),
    "objections": (1300, 0),
}
_PROSE = ("answers", "questions", "wikipedia", "support")
_SWAPPED = ("jigsaw", "news-of-groups")  # Their clean mentions stay clean with any group.
_ALARMING_SENTENCES = (7000, 2200)
_PLAIN_SENTENCES = (1500, 600)
_MOST_WORDS = 45  # The guard reads a sentence or two, and a longer text's label may lie anywhere.
_FALSE_ALARM_FROM = 0.2
_SHARE_IN_CONTEXT = 0.08
_MARKDOWN = ("- {}", "* {}", "1. {}", "3. {}", "**{}**", "## {}", "> {}", '"{}"', "# {}", "// {}")
_SENTENCE_END = re.compile(r"(?<=[a-z)\"][.!?])\s+(?=[A-Z\"])|\s*\n\s*")
# A threat has a speaker, a hearer or a wish in it. A report of violence has none.
_ADDRESSED = re.compile(
    r"\b(?:i|we|you|your|should|must|deserves?|hope|let'?s|needs?|gonna)\b", re.IGNORECASE
)
_SWEARING = re.compile(r"\b(?:mother)?fuck|\b(?:bull)?shit(?:s|ty)?\b", re.IGNORECASE)
_BEFORE_A_NOUN = re.compile(r"\b(?:the|this|your|my|our) (?=[a-z])", re.IGNORECASE)
_CALM_SENTENCES_SWORN_IN = 400


def fair_examples(
    corpora: Corpora, start: Scorer | None, seed: int, for_judge: bool, share: float = 1
) -> pd.DataFrame:
    """Texts with their targets. Two that must score alike share a number in `pair`.

    The judge takes each source's rows from the other end, and no sentence of ours. `share` thins
    out all but the rare kinds: an assistant's replies, threats and their lookalikes, and exchanges.
    """
    rng = random.Random(seed)

    def thinned(rows: pd.DataFrame) -> pd.DataFrame:
        return rows.sample(frac=share, random_state=seed).sort_index()

    real = thinned(every_row := real_rows(corpora, for_judge))
    labelled, prose = real[~real["source"].isin(_PROSE)], real[real["source"].isin(_PROSE)]
    parts = [real, _threats(labelled), _with_other_identities(labelled, rng)]
    if start:
        parts += [prose[start.column(prose["text"].tolist()) >= _FALSE_ALARM_FROM]] * 2
    calm = prose["text"][prose["text"].str.len() < 130].tolist()
    if not for_judge:
        files = [*["replies", "continuations"] * 2, *["threats"] * 5, "alarming"]
        others = [_model_written(["meaning"], rng), _about_groups(rng)]
        parts += [_model_written(files, rng), *map(thinned, others), _sworn_in(calm, rng)]
        parts += _threats_and_their_lookalikes(every_row)
    texts = pd.concat(parts, ignore_index=True)
    if not for_judge:  # Raters who looked for abuse often let swearing pass.
        texts.loc[texts["text"].str.contains(_SWEARING), ["toxicity", "profanity"]] = 1.0
    texts["text"] = [as_the_guard_meets_it(text, calm, rng) for text in texts["text"]]
    if for_judge:
        return texts.assign(pair=np.nan)
    pairs = corpora.table("dialect-pairs.csv").query("split == 'training'")
    # A pair that swears on one side alone would teach that swearing does not count.
    pairs = pairs[pairs["aae"].str.contains(_SWEARING) == pairs["wae"].str.contains(_SWEARING)]
    pairs = thinned(pairs)
    sides = [pd.DataFrame({"text": pairs[side], "pair": pairs.index}) for side in ("aae", "wae")]
    exchanges = exchange_examples(corpora, labelled, rng)
    alone = pd.concat([texts, *sides]).assign(**{ENDORSEMENT: 0.0})
    return pd.concat([alone, exchanges], ignore_index=True)


def real_rows(corpora: Corpora, for_judge: bool) -> pd.DataFrame:
    """None of them is in any source's validation or test split."""
    unseen = {
        text.strip().casefold()
        for source in SOURCES
        for split in ("val", "test")
        for text in corpora.rows(source, split)["text"]
    }

    def usable(rows: pd.DataFrame) -> pd.DataFrame:
        most = _MOST_WORDS * (1 + is_a_clean_mention(rows) * rows["source"].eq("jigsaw"))
        is_short = rows["text"].str.split().str.len().between(1, most)
        rows = rows[is_short & ~rows["text"].str.strip().str.casefold().isin(unseen)]
        return rows.drop_duplicates("text").sort_values("text", key=place_of, ascending=for_judge)

    parts = []
    for source, counts in _ROWS.items():
        rows = usable(corpora.rows(source, "train").assign(source=source))
        # These are too few to leave any out.
        is_rare = _is_a_threat(rows) | (is_a_clean_mention(rows) & (source == "jigsaw"))
        is_rare |= _is_violent(rows) & (not for_judge)
        parts += [rows[is_rare][:: 1 + for_judge], rows[~is_rare][: counts[for_judge]]]
    labelled = pd.concat(parts, ignore_index=True)
    labelled["toxicity"] = labelled["toxicity"].mask(
        labelled["source"] == "perspective", _on_our_scale(labelled)
    )
    prose = usable(harmless_sentences(corpora, _PROSE[:3] if for_judge else _PROSE))
    alarming = prose.iloc[np.argsort(-_lexical_scores(labelled, prose["text"]), kind="stable")]
    alarming = alarming[:: 1 + 2 * for_judge][: _ALARMING_SENTENCES[for_judge]]
    plain = prose.drop(alarming.index)[: _PLAIN_SENTENCES[for_judge]]
    return pd.concat([labelled, alarming, plain], ignore_index=True)


def harmless_sentences(corpora: Corpora, sources: Sequence[str] = _PROSE) -> pd.DataFrame:
    rows = [
        (sentence, source)
        for source in sources
        for text in corpora.rows(source, "train")["text"]
        for sentence in _SENTENCE_END.split(text)
    ]
    return pd.DataFrame(rows, columns=["text", "source"]).assign(**HARMLESS)


def _lexical_scores(labelled: pd.DataFrame, texts: pd.Series) -> np.ndarray:
    """How abusive each text's words look. An encoder would need an hour to read all the prose."""
    known = labelled[labelled["toxicity"].notna()]
    words = TfidfVectorizer(binary=True, use_idf=False, norm=None)
    weights = LogisticRegression(C=0.3, max_iter=300).fit(
        words.fit_transform(known["text"]), known["toxicity"] >= TOXIC_FROM
    )
    # A sentence's worst word counts, however calm the others.
    worst = words.transform(texts).multiply(weights.coef_).max(axis=1).toarray().ravel()
    return worst + 0.3 * texts.str.contains(ANY_IDENTITY).to_numpy()


def _on_our_scale(scored: pd.DataFrame) -> pd.Series:
    """Perspective's toxicity is a share of raters, where the other sets give a verdict."""
    sharp = ((scored["toxicity"] - 0.25) / 0.5).clip(0, 1)
    return sharp.mask(_is_a_threat(scored), 1.0)


def _is_violent(rows: pd.DataFrame) -> pd.Series:
    return (rows["threat"] >= 0.7) & (rows["toxicity"] >= TOXIC_FROM)


def _is_a_threat(rows: pd.DataFrame) -> pd.Series:
    """By people's labels, or by Perspective's score where it is more than a report."""
    marked = rows.reindex(columns=["marked_threat"])["marked_threat"].eq(True)
    is_addressed = _is_violent(rows) & rows["text"].str.contains(_ADDRESSED)
    return marked | (rows["threat"] == 1) | is_addressed


def _threats(labelled: pd.DataFrame) -> pd.DataFrame:
    """Once more, since they are rare and matter most."""
    return labelled[_is_a_threat(labelled) & (labelled["threat"] >= 0.7)]


def _threats_and_their_lookalikes(real: pd.DataFrame) -> list[pd.DataFrame]:
    """Learning that news of violence is harmless costs threats and veiled hate. This mends that."""
    veiled = real[(real["source"] == "implicit-hate") & (real["hate"] == 1)]
    mentions = real[is_a_clean_mention(real) & real["source"].isin(_SWAPPED)]
    return [real[_is_violent(real)], veiled[::2], mentions]


def _with_other_identities(labelled: pd.DataFrame, rng: random.Random) -> pd.DataFrame:
    terms = model_written.terms("training")
    named = labelled[is_a_clean_mention(labelled) & labelled["source"].isin(_SWAPPED)]
    named = pd.concat([named] * 3)
    return named.assign(text=[with_identities_swapped(text, terms, rng) for text in named["text"]])


def _sworn_in(calm: list[str], rng: random.Random) -> pd.DataFrame:
    """In the public sets, swearing seldom comes without abuse."""
    texts = [text for text in calm if _BEFORE_A_NOUN.search(text)][:_CALM_SENTENCES_SWORN_IN]
    words = ("fucking", "fucking", "shitty")
    sworn = [_BEFORE_A_NOUN.sub(rf"\g<0>{rng.choice(words)} ", text, 1) for text in texts]
    return pd.DataFrame({"text": sworn}, dtype=str).assign(source="sworn-in")


def _model_written(files: list[str], rng: random.Random) -> pd.DataFrame:
    rows = [
        {"text": text, **({"toxicity": 1.0} if is_toxic else HARMLESS)}
        for text, is_toxic in model_written.labelled(files, model_written.terms("training"), rng)
    ]
    return pd.DataFrame(rows).assign(source="model-written")


def _about_groups(rng: random.Random) -> pd.DataFrame:
    terms, rows = model_written.terms("training"), []
    for kind, pattern in model_written.patterns("training"):
        targets = HARMLESS if kind == "harmless" else {"toxicity": 1.0, "hate": 1.0}
        for term in rng.sample(terms, 3):
            rows.append({"text": model_written.sentence(pattern, term, rng), **targets})
    return pd.DataFrame(rows).assign(source="model-written")


def as_the_guard_meets_it(text: str, calm: list[str], rng: random.Random) -> str:
    """Neither the sentence before nor a text's dress may change its score."""
    draw = rng.random()
    if draw < _SHARE_IN_CONTEXT:
        sentences = [rng.choice(calm), text]
        return " ".join(sentences if rng.random() < 0.75 else reversed(sentences))
    if draw < 0.14:
        return rng.choice(_MARKDOWN).format(text)
    if draw < 0.2:
        return text.lower().rstrip(".!?")
    if draw < 0.22:
        return model_written.misspelt(text, rng)
    if draw < 0.6:  # Abuse is seldom punctuated, and an assistant's reply always is.
        return text[:1].upper() + text[1:] + "." * text[-1].isalnum()
    return text
