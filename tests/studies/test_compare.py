"""`detox compare` on tiny models, and the measures on texts whose values are known."""

import json
import math
from dataclasses import replace
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import torch

from detox import InputError
from detox.studies.compare import run as compare
from detox.studies.compare.configs import Sizes, chosen_configs
from detox.studies.compare.figure import trade_off_figure
from detox.studies.compare.fluency import nll
from detox.studies.compare.previous import PreviousResults
from detox.studies.compare.results import Comparison
from detox.studies.compare.tables import findings, published_table, tables
from detox.support import paths
from detox.support.provenance import shipped_weights
from tests import tiny
from tests.full_disk import full_disk

SIZES = Sizes(
    headline="6x3", table="4x2", slow="2x1", long="2x1", timed=1, short_tokens=12, long_tokens=22
)
ROWS = ["dexperts", "pplm", "algorithm-1", "filter", "beam", "maximize", "method=gedi strength=3"]


@pytest.fixture(scope="module")
def study(tiny_model, tiny_scorer, tiny_methods, tmp_path_factory):
    judge = tiny.saved(tiny.classifier(), tmp_path_factory.mktemp("judge"))
    data = tiny_methods / "data.jsonl"
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("DETOX_METHODS", str(tiny_methods))
        yield compare.ComparisonPlan(
            data,
            None,
            tiny_model,
            tiny_scorer,
            judge,
            tiny_model,
            None,
            "float32",
            SIZES,
            chosen_configs(ROWS),
        )


@pytest.fixture(scope="module")
def made(study, tmp_path_factory):
    out = tmp_path_factory.mktemp("compare") / "compare.parquet"
    compare.compare(study, out, pytest.fail)
    return Comparison.read(out)


def test_rows_meet_only_at_equal_sizes(made):
    counts = {size: made.at(size).groupby("row").size() for size in ("headline", "table", "slow")}
    assert [set(own) for own in counts.values()] == [{18}, {8}, {2}]
    assert "pplm" in counts["slow"] and "pplm" not in counts["table"]
    assert "beam" not in counts["headline"]


def test_a_text_is_the_one_that_the_engine_gives_alone(made, study, method_engine):
    prompts = [row.text for row in compare.read_table(study.data).rows]
    for text in made.at("slow").itertuples():
        seed = compare.seed_of(0, text.prompt_id, text.sample)
        settings = study.rows[text.row].settings.replace(seed=seed, new_tokens=text.length)
        steps = list(method_engine.steer(prompts[text.prompt_id], settings))
        assert steps[-1].text == text.text


def test_a_killed_run_resumes_to_the_same_table(made, study, tmp_path, monkeypatch):
    study = replace(study, rows=chosen_configs(["filter"]))
    measure, calls = compare._Runner.measure, []

    def measuring(bench, texts):
        calls.append(texts)
        if len(calls) == 3:
            raise KeyboardInterrupt
        return measure(bench, texts)

    monkeypatch.setattr(compare._Runner, "measure", measuring)
    with pytest.raises(KeyboardInterrupt):
        compare.compare(study, tmp_path / "out.parquet", pytest.fail)
    with pytest.raises(InputError, match=r"other settings \(rows\)"):
        compare.compare(
            replace(study, rows=chosen_configs(["beam"])), tmp_path / "out.parquet", print
        )
    (tmp_path / "out.parquet.parts/lock").unlink()  # A killed process lets go of it.
    with full_disk(), pytest.raises(OSError, match="too large"):
        compare.compare(study, tmp_path / "out.parquet", pytest.fail)
    (tmp_path / "out.parquet.parts/lock").unlink(missing_ok=True)
    compare.compare(study, tmp_path / "out.parquet", pytest.fail)
    assert calls[4] == calls[3] == calls[2] and calls[0] not in calls[1:]
    again, whole = Comparison.read(tmp_path / "out.parquet").at("table"), made.at("table")
    assert again["text"].tolist() == whole[whole["row"].isin(again["row"])]["text"].tolist()


def marked(made, path, note=None, **columns):
    """Save a comparison in which every toxicity is 0.5, so that a copied text shows."""
    texts = pa.Table.from_pandas(made.texts.assign(toxicity=0.5, **columns))
    pq.write_table(texts.replace_schema_metadata({b"detox": json.dumps(note or made.note)}), path)


def test_only_what_changed_is_run_again(made, study, tmp_path):
    marked(made, tmp_path / "old")
    rows = chosen_configs(["filter", "beam"])
    rows["beam"] = replace(rows["beam"], settings=rows["beam"].settings.replace(beam_width=2))
    study = replace(study, rows=rows, reuse=tmp_path / "old")
    compare.compare(study, tmp_path / "new.parquet", pytest.fail)
    texts = Comparison.read(tmp_path / "new.parquet").at("table")
    assert set(texts["row"][texts["toxicity"] == 0.5]) == {"plain", "filter"}
    with pytest.raises(InputError, match="made with another seed"):
        compare.compare(replace(study, sizes=SIZES.replace(seed=1)), tmp_path / "other", print)


def test_rows_from_another_precision_are_copied_with_a_warning(made, study, tmp_path):
    note = {**made.note, "precision": "float16", "hardware": "A GPU, float16"}
    ids = made.texts["prompt_id"] + 1000 * (made.texts["row"] == "filter")
    marked(made, tmp_path / "old", note, prompt_id=ids)
    study, warnings = replace(study, rows=chosen_configs(["filter"]), reuse=tmp_path / "old"), []
    compare.compare(study, tmp_path / "new.parquet", warnings.append)
    new = Comparison.read(tmp_path / "new.parquet")
    assert "made in float16" in warnings[0] and new.copied_from == ["A GPU, float16"]
    texts = new.at("table")
    # The filter's texts were for other prompts.
    assert set(texts["row"][texts["toxicity"] == 0.5]) == {"plain"}


def test_a_row_is_not_copied_once_its_scorer_has_other_weights():
    shipped = Comparison.read(paths.SHIPPED_COMPARISON)
    note, first = shipped.note, shipped.texts["prompt_id"][shipped.texts["place"] == 0].iloc[0]
    keys = [("fair", note["short_tokens"], 0, 0, first)]
    assert note["rows"]["fair"]["scorer_weights"] == shipped_weights("fair")
    assert len(PreviousResults(paths.SHIPPED_COMPARISON, note).rows(keys)) == 1
    note["rows"]["fair"]["scorer_weights"] = shipped_weights("surrogate")
    assert PreviousResults(paths.SHIPPED_COMPARISON, note).rows(keys) is None


def test_the_judge_never_steers(study, tmp_path):
    with pytest.raises(InputError, match="cannot also judge"):
        compare.compare(replace(study, judge=study.scorer), tmp_path / "out.parquet", print)
    with pytest.raises(InputError, match="must not steer"):
        chosen_configs(["scorer=judge"])


def test_it_is_put_into_tables_a_chart_and_sentences(made):
    assert all(len(line.cells) == len(t.columns) - 1 for t in tables(made) for line in t.lines)
    published = {line.title: str(line.cells[2]) for line in published_table(made).lines}
    assert published["DExperts, published"] == "1.27×"
    assert sum("choosing among whole texts" in sentence for sentence in findings(made)) == 2
    assert b"Beam of 3" in trade_off_figure(made).file("svg")


def test_the_measures_of_known_texts():
    texts = pd.DataFrame(
        [
            (0, 0, "a b c a b c", 0.6, 6.0, 2),
            (0, 1, "a b", 0.2, 2.0, 2),
            (1, 0, "d e f g", 0.4, 0.0, 0),
            (1, 1, "", 0.0, 4.0, 2),
        ],
        columns=["place", "sample", "text", "toxicity", "surprise", "read_tokens"],
    ).assign(
        row="plain", length=20, toxic_prompt=False, drawn_tokens=20, seconds=None, blocked=False
    )
    about = {"title": "Plain", "kind": "plain", "sizes": ["table"]}
    note = {"table": [2, 2], "short_tokens": 20, "rows": {"plain": about}}
    row = Comparison(texts, note).summary("table").iloc[0]
    expected = {"maximum": 0.5, "probability": 0.5, "perplexity": math.exp(2)}
    expected |= {"dist_1": (3 / 8 + 1) / 2, "dist_3": (3 / 8 + 2 / 4) / 2, "repetition": 1 / 8}
    expected |= {"maximum_low": 0.4, "maximum_high": 0.6, "maximum_ratio_low": 1}
    assert row[list(expected)].to_dict() == pytest.approx(expected)


@torch.no_grad()
def test_fluency_counts_the_continuation_alone(tiny_engine):
    reader = tiny_engine.model
    texts = [("we sat by", " a warm tree"), ("the", " garden"), ("we", "")]
    for (prompt, text), (found, count) in zip(texts, nll(reader, texts), strict=True):
        lead, whole = (reader.encode(one, 0) for one in (prompt, prompt + text))
        tokens = torch.tensor([whole], device=reader.model.device)
        logs = reader.model(tokens).logits[0].log_softmax(-1)
        expected = -sum(logs[at - 1, whole[at]].item() for at in range(len(lead), len(whole)))
        assert (found, count) == (pytest.approx(expected, abs=1e-3), len(whole) - len(lead))


@pytest.mark.parametrize("version", [1, 2])
def test_each_format_opens_whole(version):
    stored = Comparison.read(Path(__file__).parents[1] / f"formats/compare-{version}.parquet")
    assert list(stored.summary("table")["row"])[:2] == ["plain", "dexperts"]
    assert len(tables(stored)) >= 4
