"""What can be known of the CUDA graph without a GPU. `test_forks.py` runs the real one."""

from contextlib import contextmanager
from types import SimpleNamespace

import pytest
import torch

from detox.models.cuda_graph import GraphedCache
from detox.models.forks import SharedPrefix
from detox.models.language_model import TREE_ARCHITECTURES
from detox.models.tree_cache import TreeCache
from tests import tiny
from tests.models.test_forks import worst_error


@pytest.mark.parametrize("architecture", TREE_ARCHITECTURES)
@torch.no_grad()
def test_a_step_never_reads_a_value_back(architecture):
    """That would break a recording. Meta tensors have no values, so here it raises."""
    model, tokenizer = tiny.causal(architecture)
    with torch.device("meta"):
        ids, mask = torch.zeros(1, 3, dtype=torch.long), torch.zeros(1, 1, 3, 16)
    logits = TreeCache(model.to("meta"), 16).run(ids, ids, mask, ids[0])
    assert logits.shape == (1, 3, len(tokenizer))


class Rerun(GraphedCache):
    """Like a graph, it reads its recorded inputs alone and overwrites one output."""

    def _record(self):
        self._logits = self.run(*self._inputs)
        return SimpleNamespace(replay=lambda: self._logits.copy_(self.run(*self._inputs)))


def test_replaying_fixed_buffers_gives_the_uncached_logits():
    loaded = tiny.causal("gptj")
    cache = Rerun(loaded[0], capacity=64, width=4)

    @contextmanager
    def start(prompts, *_):
        cache.reset()
        yield SharedPrefix(loaded[0], prompts, cache)

    for prompt in ([9, 10, 11, 12], [20]):
        assert worst_error(loaded, SimpleNamespace(start=start, model=loaded[0]), prompt)[0] < 2e-4
