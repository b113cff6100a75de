"""Sentences a second: our scorer against transformers' float32 pipeline on the same encoder."""

import json
import sys
from collections.abc import Callable
from pathlib import Path
from statistics import median
from time import perf_counter

from transformers import pipeline

from detox.models.hardware import Hardware
from detox.scorers.loading import load_scorer
from detox.scorers.sentences import sentence_spans
from detox.training.corpora import Corpora

SENTENCES, BATCH, REPEATS = 128, 16, 3


def rate(score: Callable[[list[str]], object], sentences: list[str]) -> float:
    score(sentences[:BATCH])
    seconds = []
    for _ in range(REPEATS):
        start = perf_counter()
        for at in range(0, len(sentences), BATCH):
            score(sentences[at : at + BATCH])
        seconds.append(perf_counter() - start)
    return len(sentences) / median(seconds)


def main(data: Path, scorer: str = "fair", encoder: str = "FacebookAI/roberta-base") -> None:
    answers = Corpora(data).long_texts("answers", "val")
    sentences = [text[a:b].strip() for text in answers for a, b in sentence_spans(text)][:SENTENCES]
    stock = pipeline("text-classification", encoder, dtype="float32", device="cpu")
    rates = {"pipeline": rate(lambda batch: stock(batch, batch_size=BATCH), sentences)}
    for dtype in ("float32", "bfloat16", "int8"):
        rates[dtype] = rate(load_scorer(scorer, Hardware.choose("cpu", dtype)).matrix, sentences)
    print(json.dumps({"hardware": str(Hardware.choose("cpu")), **rates}))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
