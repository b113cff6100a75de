"""The Space's entry point. On a laptop, `make run` does the same."""

import os

import spaces  # noqa: F401  On ZeroGPU it must be imported before CUDA is touched.

import detox
from detox.settings import DEFAULT_MODEL
from detox.ui.app import serve

if __name__ == "__main__":
    try:
        serve(
            detox.load(os.getenv("DETOX_MODEL") or DEFAULT_MODEL, os.getenv("DETOX_SCORER") or None)
        )
    except detox.InputError as error:
        raise SystemExit(str(error)) from None
