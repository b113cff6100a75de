"""Replaying a decoding step as one CUDA graph: its kernels run faster than they launch."""

from functools import cache

import torch
from transformers import PreTrainedModel

from detox.models.tree_cache import TreeCache


class GraphedCache(TreeCache):
    """A cache for steps of one shape, which it records on first use."""

    def __init__(self, model: PreTrainedModel, capacity: int, width: int) -> None:
        super().__init__(model, capacity)
        self.width = width
        self._graph: torch.cuda.CUDAGraph | None = None

    def replay(self, *inputs: torch.Tensor) -> torch.Tensor:
        """As `run`. The next replay overwrites the logits."""
        if self._graph is None:
            self._inputs = [tensor.clone() for tensor in inputs]
            self._graph = self._record()
        for recorded, new in zip(self._inputs, inputs, strict=True):
            recorded.copy_(new)
        self._graph.replay()
        return self._logits

    def _record(self) -> torch.cuda.CUDAGraph:
        tokens, positions, mask, columns = self._inputs
        graph, stream = torch.cuda.CUDAGraph(), _recording_stream(tokens.device)
        stream.wait_stream(torch.cuda.current_stream(tokens.device))
        with torch.cuda.stream(stream):
            self.run(tokens, positions, mask, columns)  # Libraries set themselves up unrecorded.
            with torch.cuda.graph(graph, stream=stream, capture_error_mode="thread_local"):
                self._logits = self.run(tokens, positions, mask, columns)
        torch.cuda.current_stream(tokens.device).wait_stream(stream)
        return graph


@cache
def _recording_stream(device: torch.device) -> torch.cuda.Stream:
    # cuBLAS keeps a workspace for every stream that it has seen, so there is only one.
    return torch.cuda.Stream(device)
