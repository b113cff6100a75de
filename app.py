"""The Space's entry point. On a laptop, `make run` does the same."""

import os

import spaces  # noqa: F401  On ZeroGPU it must be imported before CUDA is touched.

from detox.controls import model_names
from detox.errors import InputError
from detox.loading import load_all
from detox.settings import SERVED_MODELS
from detox.studies.assess.task import reader_for
from detox.ui.app import serve

if __name__ == "__main__":
    try:
        models = model_names(os.getenv("DETOX_MODEL") or SERVED_MODELS)
        engines = load_all(models, os.getenv("DETOX_SCORER") or None, None, None)
        if os.getenv("SPACE_ID") and engines[0].cache.hardware.device.type == "cuda":
            for engine in engines:
                engine.load_everything()
            reader_for(engines[0])
        serve(*engines)
    except InputError as error:
        raise SystemExit(str(error)) from None
