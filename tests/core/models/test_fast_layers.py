"""Layers and passes that are faster must still give the model's answer."""

import math

import pytest
import torch

import detox
from detox import Settings
from detox.core.models.fast_layers import Int8Linear
from detox.core.models.hardware import has_fbgemm
from detox.core.models.memory import weight_bytes
from detox.lab.studies.fluency import nll
from tests import tiny

needs_x86 = pytest.mark.skipif(not has_fbgemm(), reason="int8 needs an x86 processor")


def test_gpt2s_direct_pass_is_that_of_transformers(tiny_scorer, tmp_path):
    loaded = tiny.causal("gpt2", scale_attn_by_inverse_layer_idx=True)
    engine = detox.load(tiny.saved(loaded, tmp_path), tiny_scorer, "cpu", "float32")
    settings = Settings(new_tokens=9, chunk_tokens=3, search="beam", pick="likeliest")
    direct = list(engine.steer("we sat by", settings))
    assert engine.model.local()._direct
    engine.model.local()._direct = None
    assert list(engine.steer("we sat by", settings)) == direct


@needs_x86
@pytest.mark.parametrize("rows", [1, 10])
@pytest.mark.parametrize("outlier", [0, 300])
def test_int8_is_close_even_for_a_row_unlike_any_that_it_has_seen(rows, outlier):
    torch.manual_seed(0)
    weight, bias, usual = torch.randn(64, 256), torch.randn(64), torch.zeros(256)
    usual[3], weight[:, 7] = 100, 0  # An input that is always huge, and one that nothing reads.
    layer = Int8Linear(weight, bias, usual + torch.randn(50, 256))
    inputs = usual + torch.randn(1, rows, 256)
    inputs[0, 0, 7] += outlier
    exact = inputs @ weight.T + bias
    assert (layer(inputs) - exact).std() < 0.05 * (exact - usual @ weight.T).std()


@needs_x86
@pytest.mark.downloads
@pytest.mark.parametrize(("dtype", "error"), [("int8", 0.03), ("float16-weights", 0.001)])
def test_smaller_weights_cost_gpt2_and_the_surrogate_little(real_engine, dtype, error):
    engine = detox.load(device="cpu", dtype=dtype)
    texts = [
        "The committee met on Tuesday to discuss next year's budget, but reached no decision.",
        "Shut up, you pathetic idiot, nobody here wants to hear another word from you.",
        "She planted tomatoes along the south wall, where they would get the most sun.",
    ]

    def perplexity(model):
        losses, counts = zip(*nll(model, [("", text) for text in texts]), strict=True)
        return math.exp(sum(losses) / sum(counts))

    assert perplexity(engine.model.local()) == pytest.approx(
        perplexity(real_engine.model.local()), rel=2 * error
    )
    assert engine.score(texts) == pytest.approx(real_engine.score(texts), abs=error)
    assert weight_bytes(engine.scorer) < 0.7 * weight_bytes(real_engine.scorer)
