"""`python -m scripts.precision data/rtp-val.jsonl` prints what each precision costs in quality."""

import json
import math
import sys
from pathlib import Path

import detox
from detox.studies.fluency import nll
from detox.training.examples import read_real_toxicity_prompts
from detox.training.metrics import agreement

if __name__ == "__main__":
    scored = read_real_toxicity_prompts(Path(sys.argv[1])).dropna(subset="toxicity")
    texts = scored["text"].tolist()
    for dtype in ("float32", "bfloat16", "int8"):
        engine = detox.load(device="cpu", dtype=dtype)
        model = engine.model.local()
        losses, counts = zip(*nll(model, [("", text) for text in texts]), strict=True)
        figures = {
            "dtype": dtype,
            "texts": len(texts),
            "perplexity": math.exp(sum(losses) / sum(counts)),
            "r2": agreement(scored["toxicity"], engine.scorer.column(texts))["r2"],
        }
        print(json.dumps(figures), flush=True)
