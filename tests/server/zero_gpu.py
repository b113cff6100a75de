"""Runs `app.py` under ZeroGPU's own CUDA emulation, on a build of torch that has no CUDA."""

import runpy

import torch

if __name__ == "__main__":
    if torch.version.cuda is None:
        torch.version.cuda = "12.8"
        torch.cuda._is_in_bad_fork = bool
        torch._C._cuda_init = lambda: None
    runpy.run_path("app.py", run_name="__main__")
