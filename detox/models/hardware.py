"""Choosing a device and a precision."""

import platform
from dataclasses import dataclass
from typing import Self

import torch

from detox.errors import InputError, quoted

_DTYPES = {"float32": torch.float32, "bfloat16": torch.bfloat16, "float16": torch.float16}


@dataclass(frozen=True)
class Hardware:
    device: torch.device
    dtype: torch.dtype

    @classmethod
    def choose(cls, device: str | None = None, dtype: str | None = None) -> Self:
        chosen = _device(device or ("cuda" if torch.cuda.is_available() else "cpu"))
        if dtype is not None and dtype not in _DTYPES:
            raise InputError(f"dtype must be one of {', '.join(_DTYPES)}, not {quoted(dtype)}.")
        if dtype is None and chosen.type == "cuda":
            dtype = "float16"
        # Without instructions of its own, bfloat16 is several times slower than float32.
        elif dtype is None and chosen.type == "cpu" and _cpu_has_bfloat16():
            dtype = "bfloat16"
        return cls(chosen, _DTYPES[dtype or "float32"])

    @property
    def precision(self) -> str:
        return str(self.dtype).removeprefix("torch.")

    def __str__(self) -> str:
        if self.device.type == "cuda":
            return f"{torch.cuda.get_device_name(self.device)}, {self.precision}"
        if self.device.type == "cpu":
            instructions = torch.backends.cpu.get_cpu_capability()
            threads = torch.get_num_threads()
            return f"{_cpu_name()} ({instructions}, {threads} threads), {self.precision}"
        return f"{self.device}, {self.precision}"


def _device(name: str) -> torch.device:
    present = ["cpu"]
    if torch.cuda.is_available():
        present += ["cuda", *(f"cuda:{index}" for index in range(torch.cuda.device_count()))]
    if torch.backends.mps.is_available():
        present.append("mps")
    if str(name) not in present:
        raise InputError(f"device must be {' or '.join(present)} here, not {quoted(name)}.")
    return torch.device(name)


def _cpu_has_bfloat16() -> bool:
    capabilities = torch.cpu.get_capabilities()
    return bool(capabilities.get("avx512_bf16") or capabilities.get("amx_bf16"))


def _cpu_name() -> str:
    name = torch.cpu.get_capabilities().get("cpu_name")
    return str(name or platform.machine())
