"""That the benchmark measures like with like. Its speeds are never asserted."""

import pytest
import torch

from detox import Settings
from detox.models.causal_loading import load_causal
from detox.models.hardware import Hardware
from detox.studies.bench import baselines, meters
from detox.studies.bench.run import Bench
from tests import tiny


def test_the_literal_algorithm_writes_what_the_engine_writes(tiny_engine, tiny_model):
    settings = Settings(new_tokens=7, chunk_tokens=3, candidates=2, top_k=1)
    loaded = load_causal(tiny_model, tiny_engine._hardware)
    *earlier, text = baselines.literal(loaded, tiny_engine._scorer, "the garden", settings)
    steps = list(tiny_engine.steer("the garden", settings))
    assert len(earlier) + 1 == len(steps)
    assert text[0, -7:].tolist() == [t for step in steps for t in step.candidates[0].token_ids]


def test_peak_memory_is_the_most_held_at_once():
    def work():
        for _ in range(3):
            yield torch.ones(250_000).sum().item()

    assert meters.peak_bytes(work, torch.device("cpu")) == pytest.approx(1e6, rel=0.01)


def test_the_report_covers_every_contender_and_larger_job(tmp_path, tiny_scorer):
    model = tiny.saved(tiny.causal("gptj", max_position_embeddings=512), tmp_path)
    bench = Bench(model, tiny_scorer, Hardware.choose(dtype="float32"), random_weights=False)
    report = bench.report(Settings(new_tokens=4, chunk_tokens=2), repeats=1, scaling=True)
    assert list(report["contenders"]) == ["engine", "literal", "plain"]
    assert list(report["scaling"])[-2:] == ["40 new tokens", "64 candidates"]
    for row in (*report["contenders"].values(), *report["scaling"].values()):
        assert 0 < row["first_step_s"] <= row["total_s"]
        assert row["peak_mb"] > 0
    assert min(report["limit"].values()) > 0
