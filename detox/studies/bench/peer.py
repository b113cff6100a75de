"""The peer of the benchmark: llama.cpp's server, with the same model in 8 bits."""

from typing import Any, ClassVar

from detox.models.remote_model import RemoteModel


class Peer(RemoteModel):
    """As the benchmark's local model, it never ends a text early."""

    extra_options: ClassVar[dict[str, Any]] = {**RemoteModel.extra_options, "ignore_eos": True}
