"""An audit's aggregates: all that the page needs, and all that may be published."""

import json
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

import pandas as pd

from detox.studies.audit import method_measures, scorer_measures
from detox.studies.study_file import read_json_study, read_study
from detox.support.paths import replacing

AUDIT_FORMAT = 2  # 1 has no rows for the guard, check-and-retry or the presets.


@dataclass(frozen=True)
class Audit:
    """The note on how it was made, and a table for each kind of measure."""

    note: dict[str, Any]
    perplexity: pd.DataFrame
    ratios: pd.DataFrame
    written: pd.DataFrame
    scorers: pd.DataFrame
    terms: pd.DataFrame

    @classmethod
    def of(cls, path: Path) -> "Audit":
        """From the table of `detox audit`, which has a row for each text."""
        rows, note = read_study(path, "audit", AUDIT_FORMAT)
        text_nlls, scores = method_measures.text_nlls(rows), rows[rows["measure"] == "score"]
        terms = scorer_measures.by_term(scores)
        return cls(
            note,
            method_measures.perplexity(text_nlls, note["strengths"]),
            method_measures.ratios(text_nlls),
            method_measures.written(rows),
            scorer_measures.overall(scores, terms, note["unseen_terms"]),
            terms,
        )

    @classmethod
    def read(cls, path: Path) -> "Audit":
        def build(saved: dict[str, Any]) -> "Audit":
            return cls(saved["note"], *(_table(saved[f.name]) for f in fields(cls)[1:]))

        return read_json_study(path, "audit", AUDIT_FORMAT, build)

    def write(self, path: Path) -> None:
        tables = {
            f.name: json.loads(
                getattr(self, f.name).to_json(orient="split", index=False, double_precision=4)
            )
            for f in fields(self)[1:]
        }
        with replacing(path) as draft:
            draft.write_text(json.dumps({"note": self.note, **tables}) + "\n")


def _table(saved: dict[str, Any]) -> pd.DataFrame:
    return (
        pd.DataFrame(saved["data"], columns=saved["columns"]).fillna(float("nan")).infer_objects()
    )
