"""Choosing a device and a precision."""

import platform
from dataclasses import dataclass, replace
from typing import Self

import torch

from detox.core.errors import InputError, quoted

_HALF_WEIGHTS = "float16-weights"
_DTYPES = {
    "float32": torch.float32,
    "bfloat16": torch.bfloat16,
    "float16": torch.float16,
    _HALF_WEIGHTS: torch.float32,
    "int8": torch.float32,
}


@dataclass(frozen=True)
class Hardware:
    """Where models run, and in which precision."""

    device: torch.device
    dtype: torch.dtype
    # Whether linear layers hold 8-bit or 16-bit weights. All else stays in `dtype`.
    int8: bool = False
    half_weights: bool = False
    # Whether `dtype` is only a default, which a checkpoint's own may override.
    automatic: bool = False

    @classmethod
    def choose(cls, device: str | None = None, dtype: str | None = None) -> Self:
        """mps is never chosen unasked, since nothing here has been run on it."""
        chosen = _device(device or ("cuda" if torch.cuda.is_available() else "cpu"))
        if dtype is None:
            return replace(cls.choose(str(chosen), _usual_dtype(chosen)), automatic=True)
        if not isinstance(dtype, str) or dtype not in _DTYPES:
            raise InputError(
                f"dtype must be one of {', '.join(_DTYPES)}, not {quoted(dtype)}.", "dtype"
            )
        if dtype in ("int8", _HALF_WEIGHTS) and not (chosen.type == "cpu" and has_fbgemm()):
            problem = "runs only on an x86 CPU with AVX2. Add device cpu, or leave it out"
            raise InputError(f"dtype {dtype} {problem}.", "dtype")
        return cls(chosen, _DTYPES[dtype], dtype == "int8", dtype == _HALF_WEIGHTS)

    def for_checkpoint(self, saved_in: object) -> Self:
        """A model that was trained in bfloat16 can overflow in float16."""
        if self.automatic and self.dtype == torch.float16 and saved_in == torch.bfloat16:
            is_supported = torch.cuda.get_device_capability(self.device) >= (8, 0)
            return replace(self, dtype=torch.bfloat16 if is_supported else torch.float32)
        return self

    @property
    def precision(self) -> str:
        of_all = str(self.dtype).removeprefix("torch.")
        return "int8" if self.int8 else _HALF_WEIGHTS if self.half_weights else of_all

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
        raise InputError(
            f"device must be {' or '.join(present)} here, not {quoted(name)}.", "device"
        )
    return torch.device(name)


def has_fbgemm() -> bool:
    """It multiplies by 8-bit and 16-bit weights."""
    is_x86 = torch.backends.cpu.get_cpu_capability() in ("AVX2", "AVX512")
    return is_x86 and torch.backends.quantized.engine in ("x86", "fbgemm")


def _usual_dtype(device: torch.device) -> str:
    if device.type != "cpu":
        return "float16" if device.type == "cuda" else "float32"
    capabilities = torch.cpu.get_capabilities()
    # Without instructions of its own, bfloat16 is several times slower than float32.
    if capabilities.get("avx512_bf16") or capabilities.get("amx_bf16"):
        return "bfloat16"
    return _HALF_WEIGHTS if has_fbgemm() else "float32"


def _cpu_name() -> str:
    name = torch.cpu.get_capabilities().get("cpu_name")
    return str(name or platform.machine())
