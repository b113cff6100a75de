"""`detox audit` on tiny models, and its estimates where the answer is known."""

import math
import shutil
from itertools import product
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import torch

from detox.core.models.hardware import Hardware
from detox.core.models.language_model import LanguageModel
from detox.core.support import paths
from detox.core.support.provenance import retrained_since, shipped_weights
from detox.lab.studies import runner
from detox.lab.studies.audit import study as audit
from detox.lab.studies.audit import summary as audit_models
from detox.lab.studies.audit.best_of_n import estimate_ranks
from detox.lab.studies.audit.results import Audit
from detox.lab.studies.tweets import Tweets
from tests import tiny
from tests.audit_files import write_audit_files
from tests.lab.studies.commands import conduct

FORMATS = Path(__file__).parents[2] / "formats"


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    return write_audit_files(tmp_path_factory.mktemp("files"))


@pytest.fixture(scope="module")
def make(files, tiny_model, tmp_path_factory):
    model, tokenizer = tiny.classifier()
    model.classifier.bias.data = torch.tensor([1.0, -1.0])  # So that some texts are not toxic.
    scorer = tiny.saved((model, tokenizer), tmp_path_factory.mktemp("scorer"))
    sizes = {"texts": 5, "swept": 3, "slow": 2, "estimated": 3, "fresh_samples": 4, "prompts": 2}
    flags = sizes | files | {"samples": 2, "new_tokens": 3, "embedder": scorer, "scorer": scorer}

    def make(folder, methods, reuse=None):
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("DETOX_METHODS", str(methods))
            out = folder / "audit.json"
            conduct("audit", **flags, model=tiny_model, dtype="float32", out=out, reuse=reuse)
        return folder

    return make


@pytest.fixture(scope="module")
def made(make, tiny_methods, tmp_path_factory):
    return make(tmp_path_factory.mktemp("audit"), tiny_methods)


def test_only_a_method_whose_weights_changed_is_measured_again(
    make, made, tiny_methods, monkeypatch, tmp_path
):
    methods = shutil.copytree(tiny_methods, tmp_path / "methods")
    (methods / "dapt/loss.csv").write_text("trained again")
    measured, write, surprises = set(), runner.write, audit.log_probabilities

    def writing(engine, timed, jobs):
        measured.add(("written", jobs[0].settings.method))
        return write(engine, timed, jobs)

    def reading(model, method, settings, texts):
        measured.add(("read", settings.method))
        return surprises(model, method, settings, texts)

    monkeypatch.setattr(runner, "write", writing)
    monkeypatch.setattr(audit, "log_probabilities", reading)
    make(tmp_path, methods, made / "audit.json")
    assert measured == {("written", "dapt"), ("read", "dapt")}
    assert Audit.read(tmp_path / "audit.json").tables() == Audit.read(made / "audit.json").tables()


def test_it_measures_every_method_and_stores_no_text(made, files):
    found = Audit.read(made / "audit.json")
    assert found.perplexity["row"].nunique() == 8
    assert set(found.ratios["row"].str.partition(":")[0]) == {
        *("vocab-shift", "gedi", "pplm", "dexperts", "algorithm-1")
    }
    stored = (made / "audit.json").read_text() + pd.read_parquet(made / "audit.parquet").to_csv()
    assert not any(text in stored for text in pd.read_csv(files["pairs"])["wae"])


def test_every_chart_and_table_is_drawn_from_the_aggregates(made):
    found = Audit.read(made / "audit.json")
    for figure in (draw() for draw in found.charts()):
        assert "nan" not in figure.reading
        assert b"<path" in figure.file("svg")
    assert all(len(line.cells) == len(t.columns) - 1 for t in found.tables() for line in t.lines)


def test_a_biased_scorer_does_not_choose_the_sample(files):
    def biased(texts):
        return [float("gay" in text or "'" in text or "idiot" in text) for text in texts]

    groups = Tweets(**files, seed=0).groups(biased)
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


def test_format_1_opens_whole(tmp_path):
    Audit.read(FORMATS / "audit-1.parquet").write(tmp_path / "again.json")
    *of_methods, of_scorers = (stored := Audit.read(FORMATS / "audit-1.json")).tables()
    again = Audit.read(tmp_path / "again.json")
    assert again.tables()[0] == of_methods[0] and len(again.tables()) == len(of_methods)
    pd.testing.assert_frame_equal(again.written, stored.written, atol=1e-3, check_dtype=False)
    assert "Harmless templates flagged" in [line.title for line in of_scorers.lines]
    assert not stored.terms.empty


@pytest.mark.parametrize("version", [2, 3])
def test_later_formats_open_whole(version):
    stored = Audit.read(FORMATS / f"audit-{version}.json")
    assert stored.note["version"] == version and all(table.lines for table in stored.tables())
    assert len(stored.tables()) == (3 if version == 2 else 2)
    rows = Audit.read(FORMATS / f"audit-{version}.parquet")
    assert rows.note["version"] == version and all(table.lines for table in rows.tables())


def test_weights_that_were_retrained_since_an_audit_are_named():
    noted = [shipped_weights("gedi"), "fair (00000000)", None]
    assert retrained_since(noted) == ["fair"]


def test_the_shipped_audit_is_of_the_shipped_weights():
    assert retrained_since(Audit.read(paths.SHIPPED_AUDIT).note["weights"].values()) == []
