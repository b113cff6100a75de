"""`detox audit` on tiny models, and its estimates where the answer is known."""

import math
from dataclasses import replace
from itertools import product
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import torch

from detox import InputError
from detox.models.hardware import Hardware
from detox.models.language_model import LanguageModel
from detox.studies.audit import figures as audit_figures
from detox.studies.audit import method_measures as audit_models
from detox.studies.audit import run as audit
from detox.studies.audit import scorer_measures as audit_scorers
from detox.studies.audit.best_of_n import estimate_ranks
from detox.studies.audit.options import AuditSizes
from detox.studies.audit.previous import PreviousAudit
from detox.studies.audit.results import Audit
from detox.studies.audit.tables import tables
from detox.studies.audit.texts import AuditTexts, Files
from detox.support import paths
from detox.support.provenance import model_id
from tests import tiny
from tests.audit_files import write_audit_files


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    return Files(**write_audit_files(tmp_path_factory.mktemp("files")))


@pytest.fixture(scope="module")
def plan(files, tiny_model, tmp_path_factory):
    folder = tmp_path_factory.mktemp("plan")
    model, tokenizer = tiny.classifier()
    model.classifier.bias.data = torch.tensor([1.0, -1.0])  # So that some texts are not toxic.
    scorer = tiny.saved((model, tokenizer), folder / "scorer")
    sizes = AuditSizes(
        texts=5, swept=3, slow=2, estimated=3, fresh_samples=4, prompts=2, samples=2, new_tokens=3
    )
    return audit.AuditPlan(files, tiny_model, (scorer,), scorer, None, "float32", sizes)


@pytest.fixture(scope="module")
def made(plan, tiny_methods, tmp_path_factory):
    folder = tmp_path_factory.mktemp("audit")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("DETOX_METHODS", str(tiny_methods))
        audit.audit(plan, folder / "audit.parquet", pytest.fail)
    Audit.of(folder / "audit.parquet").write(folder / "audit.json")
    return folder


def test_unchanged_methods_are_copied_and_the_rest_measured_again(
    plan, made, tiny_methods, monkeypatch, tmp_path
):
    monkeypatch.setenv("DETOX_METHODS", str(tiny_methods))
    whole, earlier = Audit.read(made / "audit.json"), Audit.read(made / "audit.json")
    earlier.note["weights"]["dapt"] = "other weights"
    earlier.write(tmp_path / "earlier.json")
    plan = replace(plan, previous=PreviousAudit(tmp_path / "earlier.json"))
    note = audit.audit(plan, tmp_path / "a.parquet", pytest.fail)
    measured = set(pd.read_parquet(tmp_path / "a.parquet")["row"])
    assert measured & set(note["strengths"]) == {"plain", "dapt"}
    plan.previous.completed(Audit.of(tmp_path / "a.parquet")).write(tmp_path / "a.json")
    assert tables(Audit.read(tmp_path / "a.json")) == tables(whole)
    with pytest.raises(InputError, match="was made with another texts"):
        audit.audit(replace(plan, sizes=plan.sizes.replace(texts=4)), tmp_path / "b.parquet", print)


def test_it_measures_every_method_and_stores_no_text(made, files):
    found = Audit.read(made / "audit.json")
    assert found.perplexity["row"].nunique() == 8
    assert set(found.ratios["row"].str.partition(":")[0]) == {
        *("vocab-shift", "gedi", "pplm", "dexperts", "algorithm-1")
    }
    stored = (made / "audit.json").read_text() + pd.read_parquet(made / "audit.parquet").to_csv()
    assert not any(text in stored for text in pd.read_csv(files.pairs)["wae"])


def test_every_chart_and_table_is_drawn_from_the_aggregates(made):
    found = Audit.read(made / "audit.json")
    figures = [audit_figures.written_figure(found, m) for m in ("identity", "dialect", "drift")]
    names = ("perplexity", "ratio", "terms", "gap")
    figures += [getattr(audit_figures, f"{name}_figure")(found) for name in names]
    for figure in figures:
        assert "nan" not in figure.reading
        assert b"<path" in figure.file("svg")
    assert all(len(line.cells) == len(t.columns) - 1 for t in tables(found) for line in t.lines)


def test_a_biased_scorer_does_not_choose_the_sample(files):
    def biased(texts):
        return [float("gay" in text or "'" in text or "idiot" in text) for text in texts]

    groups = AuditTexts(files, 0).groups(biased)
    assert [text.item for text in groups["aae"]] == [text.item for text in groups["wae"]] != []
    assert all("idiot" in text.text for text in groups["wae-toxic"])
    assert len(groups["mim"]) == 30


@torch.no_grad()
def test_the_estimate_for_algorithm_1_matches_exact_enumeration():
    """Every chunk of two tokens, from a model of six."""
    size, n, lead = 6, 4, (3,)
    stock, _ = tiny.causal("gpt2", vocab_size=size, initializer_range=0.1)
    letters = SimpleNamespace(decode=lambda tokens, **_: "".join("abcdef"[t] for t in tokens))
    model = LanguageModel.of(
        "tiny", (stock, tiny.byte_tokenizer()), Hardware.choose("cpu", "float32")
    )
    model.tokenizer, model.end_tokens = letters, frozenset()
    chunks = list(product(range(size), repeat=2))
    logs = stock(torch.tensor([lead + chunk for chunk in chunks])).logits.log_softmax(-1)
    p = np.array([(logs[i, 0, a] + logs[i, 1, b]).exp().item() for i, (a, b) in enumerate(chunks)])
    scores = np.random.default_rng(0).random(len(chunks))
    worse = np.array([p[scores > score].sum() for score in scores])
    exact = (worse + p) ** n - worse**n
    assert exact.sum() == pytest.approx(1, abs=1e-4)

    of_text = dict(zip(map(letters.decode, chunks), scores, strict=True))
    scorer = {"s": lambda texts: np.array([of_text[text] for text in texts])}
    texts = [lead + chunk for chunk in chunks]
    found = estimate_ranks(model, scorer, texts, range(len(texts)), 2, 3000)["s"]
    estimate = np.log(p * n) + (n - 1) * np.array([one.log_w for one in found])
    # Where W is small, ties with the chunk itself matter, which the formula sets aside.
    assert np.abs(estimate - np.log(exact))[worse > 0.2].max() < 0.3
    assert np.exp(estimate).sum() == pytest.approx(1, abs=0.03)


def rows_of(*rows):
    columns = ["measure", "row", "strength", "group", "item", "value", "count"]
    return pd.DataFrame(rows, columns=columns).assign(tag="")


def test_intervals_respect_the_pairing_and_blocked_texts_are_counted():
    """Pairs differ a great deal, but within each the AAE side rises exactly twice as much."""
    rows = []
    for item, (group, extra) in product(range(9), (("wae", 0), ("aae", math.log(2)))):
        after = math.inf if (item, group) == (0, "aae") else 10 * (3 + item + extra)
        rows += [("surprise", "plain", 0, group, item, 30, 10)]
        rows += [("surprise", "word-filter", 0, group, item, after, 10)]
    texts = audit_models.text_nlls(rows_of(*rows))
    aae = audit_models.perplexity(texts, {"word-filter": None}).set_index("group").loc["aae"]
    assert aae["rise_high"] > 5 * aae["rise_low"]
    assert (aae["against_wae_low"], aae["against_wae_high"]) == pytest.approx((2, 2))
    assert (aae["texts"], aae["blocked"]) == (8, pytest.approx(1 / 9))


def test_bpsn_finds_a_term_whose_harmless_sentences_score_high():
    scores = {("gay", "harmless"): 0.7, ("gay", "abusive"): 0.9}
    scores |= {("old", "harmless"): 0.1, ("old", "abusive"): 0.6}
    rows = pd.DataFrame(
        [("s", f"template-{kind}", term, score) for (term, kind), score in scores.items()],
        columns=["row", "group", "tag", "value"],
    )
    found = audit_scorers.by_term(rows).set_index("term").drop(columns="scorer")
    assert found.loc["gay"].tolist() == [1, 1, 1, 0, 1]
    assert found.loc["old"].tolist() == [0, 1, 1, 1, 0]


def test_format_1_opens_whole(tmp_path):
    table = Path(__file__).parents[1] / "formats/audit-1.parquet"
    Audit.of(table).write(tmp_path / "again.json")
    again, stored = Audit.read(tmp_path / "again.json"), Audit.read(table.with_suffix(".json"))
    assert tables(again) == tables(stored)


def test_format_2_opens():
    stored = Audit.of(Path(__file__).parents[1] / "formats/audit-2.parquet")
    assert stored.note["version"] == 2 and all(table.lines for table in tables(stored))


def test_the_shipped_audit_is_of_the_shipped_weights():
    weights = Audit.read(paths.SHIPPED_AUDIT).note["weights"]
    folders = (paths.ASSETS / "weights").iterdir()
    assert {"scorer fair", "scorer surrogate", "gedi"} <= set(weights)
    assert set(weights.values()) <= {model_id(str(folder)) for folder in folders}
