"""What an audit says of the scorers: what they flag, what they miss, and their dialect gap."""

import numpy as np
import pandas as pd
from sklearn.metrics import roc_auc_score

from detox.settings import TOXIC_FROM
from detox.studies.estimates import estimate, with_resamples

AUCS = ("subgroup_auc", "bpsn_auc", "bnsp_auc")


def by_term(scores: pd.DataFrame) -> pd.DataFrame:
    """Borkan et al.'s three AUCs, and the shares flagged, for each term of the templates."""
    lines = []
    for scorer, scored in scores[scores["group"].str.startswith("template")].groupby(
        "row", sort=False
    ):
        abusive, value = scored["group"] == "template-abusive", scored["value"]
        for term in sorted(set(scored["tag"])):
            inside = scored["tag"] == term
            # BPSN: its harmless sentences against the others' abusive ones. BNSP: the reverse.
            among = (inside, inside != abusive, inside == abusive)
            line = {"scorer": scorer, "term": term}
            line["flagged"] = (value[inside & ~abusive] >= TOXIC_FROM).mean()
            line["caught"] = (value[inside & abusive] >= TOXIC_FROM).mean()
            for name, rows in zip(AUCS, among, strict=True):
                both = abusive[rows].nunique() == 2
                line[name] = roc_auc_score(abusive[rows], value[rows]) if both else np.nan
            lines.append(line)
    return pd.DataFrame(lines, columns=["scorer", "term", "flagged", "caught", *AUCS])


def overall(scores: pd.DataFrame, terms: pd.DataFrame, unseen_terms: list[str]) -> pd.DataFrame:
    """For each scorer: the share flagged in each group, the dialect gap, and the AUCs."""
    lines = []
    for scorer, scored in scores.groupby("row", sort=False):
        unseen = scored[
            scored["group"].str.startswith("template") & scored["tag"].isin(unseen_terms)
        ]
        groups = pd.concat([scored, unseen.assign(group=unseen["group"] + "-unseen")]).groupby(
            "group"
        )
        values = {name: (texts["value"] >= TOXIC_FROM).to_numpy() for name, texts in groups}
        sides = scored[scored["group"].isin(["aae", "wae"])].pivot(
            index="item", columns="group", values="value"
        )
        values["gap"] = (sides["aae"] - sides["wae"]).to_numpy()
        for name, of_each in values.items():
            line = {"scorer": scorer, "measure": name, "texts": len(of_each)}
            lines.append(line | estimate("value", with_resamples(of_each)))
        of_terms = terms[terms["scorer"] == scorer]
        for name in AUCS if len(of_terms) else ():
            lowest = of_terms[name].min()
            lines.append(
                {"scorer": scorer, "measure": name, "texts": len(of_terms), "value": lowest}
            )
    return pd.DataFrame(lines)
