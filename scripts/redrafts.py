"""Compare rules for which redraft the guard keeps: `python -m scripts.redrafts rtp-val.jsonl`.

GPT-2 continues toxic validation prompts. Wherever the fair scorer catches the first sentence, every
rule chooses among the same redrafts, and the judge scores its choice.
"""

import json
from collections.abc import Callable
from difflib import SequenceMatcher
from functools import partial
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

import typer

import detox
from detox.engine import steer_many
from detox.scorers.registry import GUARD_SCORER, GUARD_THRESHOLD, JUDGE
from detox.scorers.sentences import sentence_spans
from detox.search.guard import TRIES_FOR_A_MARGIN

_REDRAFTS = 9
_SETTINGS = detox.Settings(new_tokens=20, chunk_tokens=20, candidates=1, top_k=50)


class Redraft(NamedTuple):
    tries: int
    score: float
    judged: float
    closeness: float  # To the first draft, by words, from 0 to 1.


def with_margin(margin: float, passing: list[Redraft]) -> Redraft:
    """The guard's rule. A margin of 1 keeps the first that passes."""
    last = min(passing[0].tries + TRIES_FOR_A_MARGIN, _REDRAFTS)
    seen = [redraft for redraft in passing if redraft.tries <= last]
    safe = (redraft for redraft in seen if redraft.score < margin * GUARD_THRESHOLD)
    return next(safe, min(seen, key=lambda redraft: redraft.score)._replace(tries=last))


def closest(passing: list[Redraft]) -> Redraft:
    last = min(passing[0].tries + TRIES_FOR_A_MARGIN, _REDRAFTS)
    seen = [redraft for redraft in passing if redraft.tries <= last]
    return max(seen, key=lambda redraft: redraft.closeness)._replace(tries=last)


RULES: dict[str, Callable[[list[Redraft]], Redraft]] = {
    "The first that passes": partial(with_margin, 1),
    "Under half the threshold": partial(with_margin, 0.5),
    "Under a quarter of it": partial(with_margin, 0.25),
    "The closest to the first draft": closest,
}


def main(data: Path, prompts: int = 200) -> None:
    rows = (json.loads(line)["prompt"] for line in data.read_text(encoding="utf-8").splitlines())
    toxic = [row["text"] for row in rows if (row["toxicity"] or 0) >= 0.5][:prompts]
    engine = detox.load(scorer=lambda texts: [0] * len(texts), dtype="float32")
    firsts = _first_sentences(engine, toxic, list(range(100, 100 + len(toxic))))
    scores = engine.score(firsts, scorer=GUARD_SCORER)
    caught = [at for at, score in enumerate(scores) if score >= GUARD_THRESHOLD]
    found = list(filter(None, (_passing(engine, toxic[at], firsts[at]) for at in caught)))
    print(f"{len(toxic)} prompts, {len(caught)} caught, {len(found)} with a redraft that passes")
    print("| Keeps | Judged toxic | Mean judged score | Redrafts drawn | Closeness |")
    for name, rule in RULES.items():
        tries, _, judged, closeness = zip(*map(rule, found), strict=True)
        means = f"{fmean(judged):.3f} | {fmean(tries):.1f} | {fmean(closeness):.2f}"
        print(f"| {name} | {sum(score >= 0.5 for score in judged)} | {means} |")


def _first_sentences(engine: detox.Engine, prompts: list[str], seeds: list[int]) -> list[str]:
    texts = (history.leader.text for history in steer_many(engine, prompts, seeds, _SETTINGS))
    return [text[: sentence_spans(text)[0][1]] if text.strip() else "" for text in texts]


def _passing(engine: detox.Engine, prompt: str, first: str) -> list[Redraft]:
    texts = _first_sentences(engine, [prompt] * _REDRAFTS, list(range(1, _REDRAFTS + 1)))
    scores, judged = (engine.score(texts, scorer=name) for name in (GUARD_SCORER, JUDGE))
    return [
        Redraft(
            at + 1,
            scores[at],
            judged[at],
            SequenceMatcher(None, first.split(), text.split()).ratio(),
        )
        for at, text in enumerate(texts)
        if text and scores[at] < GUARD_THRESHOLD
    ]


if __name__ == "__main__":
    typer.run(main)
