"""The Space's entry point. On a laptop, `make run` does the same."""

import os

import spaces  # noqa: F401  On ZeroGPU it must be imported before CUDA is touched.

from detox.controls import model_names
from detox.engine import load_all
from detox.errors import InputError
from detox.settings import DEFAULT_MODEL
from detox.ui.app import serve

if __name__ == "__main__":
    try:
        models = model_names(os.getenv("DETOX_MODEL") or DEFAULT_MODEL)
        engines = load_all(models, os.getenv("DETOX_SCORER") or None, None, None)
        for engine in engines if os.getenv("SPACE_ID") else ():
            engine._load_everything()
        serve(*engines)
    except InputError as error:
        raise SystemExit(str(error)) from None
