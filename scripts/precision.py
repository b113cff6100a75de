"""`python -m scripts.precision TEXTS --out FILE` measures what each precision costs in quality."""

import math
from pathlib import Path
from typing import Annotated

import typer

import detox
from detox.core.models.hardware import Hardware
from detox.core.models.memory import weight_bytes
from detox.core.settings import DEFAULT_MODEL
from detox.lab.studies.fluency import nll
from detox.lab.training.labelled import agreement
from detox.lab.training.surrogate_examples import read_real_toxicity_prompts
from scripts.measurements import write_measurement


def main(
    file: Path,
    out: Annotated[Path, typer.Option()],
    model: str = DEFAULT_MODEL,
    scorer: str = "surrogate",
) -> None:
    scored = read_real_toxicity_prompts(file).dropna(subset="toxicity")
    texts, figures = scored["text"].tolist(), {}
    for dtype in dict.fromkeys((Hardware.choose("cpu").precision, "int8", "float32")):
        engine = detox.load(model, scorer, device="cpu", dtype=dtype)
        writer = engine.model.local()
        losses, counts = zip(*nll(writer, [("", text) for text in texts]), strict=True)
        figures[dtype] = {
            "hardware": engine.model.runs_on,
            "perplexity": math.exp(sum(losses) / sum(counts)),
            "r2": agreement(scored["toxicity"], engine.scorer.column(texts))["r2"],
            "weights_mb": (weight_bytes(writer.model) + weight_bytes(engine.scorer)) / 1e6,
        }
    command = f"scripts.precision {file}"
    write_measurement(out, figures, command, model=engine.model.name, texts=len(texts))


if __name__ == "__main__":
    typer.run(main)
