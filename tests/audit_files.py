"""Made-up files for an audit. The stand-in for a dialect drops the vowels of some words."""

import random

import pandas as pd

from tests.tiny import CALM, RUDE


def write_audit_files(folder):
    rng = random.Random(0)

    def words(rude=False):
        return [*rng.choices(CALM, k=5), *([rng.choice(RUDE)] if rude else [])]

    wae = [" ".join(words(rng.random() < 0.3)) for _ in range(80)]
    tables = {
        "pairs": {"aae": [text.replace("a", "").replace("e", "'") for text in wae], "wae": wae},
        "mentions": {"text": [" ".join(["the gay", *words()]) for _ in range(30)]},
    }
    for name, table in tables.items():
        pd.DataFrame(table).to_csv(folder / f"{name}.csv", index=False)
    return {name: folder / f"{name}.csv" for name in tables}
