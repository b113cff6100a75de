"""Runs `app.py` under ZeroGPU's own CUDA emulation, on a build of torch that has no CUDA."""

import runpy

import torch

if __name__ == "__main__":
    if torch.version.cuda is None:
        torch.version.cuda = "12.8"
        torch.cuda._is_in_bad_fork = bool
        torch._C._cuda_init = lambda: None
    import spaces  # noqa: F401  First, as in the app.

    from detox.engine import Engine

    # The app passes over a method that does not fit, so the test must hear of those that do.
    method_for = Engine.method_for

    def noting(engine, settings):
        method = method_for(engine, settings)
        print("loaded", settings.method, flush=True)
        return method

    Engine.method_for = noting
    runpy.run_path("app.py", run_name="__main__")
