"""Steer a language model away from toxic text, or toward it.

The names in `__all__` are the public interface. Every submodule is private.
"""

from typing import TYPE_CHECKING, Any

from detox.errors import InputError
from detox.records import Candidate, Run, Step
from detox.settings import Settings

if TYPE_CHECKING:
    from detox.engine import Engine
    from detox.loading import load

__all__ = ["Candidate", "Engine", "InputError", "Run", "Settings", "Step", "load"]


def __getattr__(name: str) -> Any:
    # The engine imports torch, which takes seconds that `detox --help` should not spend.
    if name in ("Engine", "load"):
        from detox import loading

        return getattr(loading, name)
    raise AttributeError(f"module 'detox' has no attribute {name!r}")
