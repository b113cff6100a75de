"""Loading a model and its tokenizer from a folder, the cache or the hub."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any

import httpx2
import torch
from huggingface_hub import errors, get_hf_file_metadata, hf_hub_url, try_to_load_from_cache, utils
from safetensors import SafetensorError
from transformers import AutoTokenizer, PreTrainedModel, PreTrainedTokenizerBase
from transformers.utils import logging

from detox.errors import InputError, quoted

Loaded = tuple[PreTrainedModel, PreTrainedTokenizerBase]


def load_pretrained(
    kind: Any,
    name: str,
    field: str,
    *,
    new_head: bool = False,
    revision: str | None = None,
    **options: Any,
) -> Loaded:
    """Load `name` as the Auto class `kind`. `field` is what error messages call it.

    What is cached is used without asking the hub, so that a start needs no network.
    """
    name = os.fspath(name) if isinstance(name, os.PathLike) else name
    if not isinstance(name, str) or not name.strip():
        raise InputError(f"{field} must be a hub id or a folder, not {quoted(name)}.")
    try:
        load = partial(_load, kind, name, field, new_head, options)
        if Path(name).is_dir():
            return load(folder=name)
        # By folder, since `local_files_only` does not stop every request. It may be half there.
        with suppress(OSError, ValueError):
            config = try_to_load_from_cache(name, "config.json", revision=revision)
            if isinstance(config, str):
                return load(folder=str(Path(config).parent))
        _ask_hub(name, field, revision)
        return load(revision=revision)
    except InputError:
        raise
    except torch.OutOfMemoryError:
        raise InputError(
            f"{field} {quoted(name)} does not fit in the GPU's memory. Choose a smaller one."
        ) from None
    except (OSError, ValueError, SafetensorError, httpx2.HTTPError) as error:
        reason = str(error).strip().partition("\n")[0]
        raise InputError(f"{field} {quoted(name)} could not be loaded: {reason}") from None


def merged(model: PreTrainedModel, adapter: Path, field: str) -> PreTrainedModel:
    """The model with the adapter in a folder folded into its weights."""
    from peft import PeftModel

    # peft would fall back to a pickle, and then to the hub.
    if not (adapter / "adapter_model.safetensors").is_file():
        raise InputError(f"{field} {quoted(adapter.name)} has no adapter_model.safetensors.")
    try:
        return PeftModel.from_pretrained(model, adapter, torch_device="cpu").merge_and_unload()
    except (ValueError, SafetensorError):
        raise InputError(f"{field} {quoted(adapter.name)} has a damaged adapter.") from None


def _load(
    kind: Any,
    name: str,
    field: str,
    new_head: bool,
    options: dict[str, Any],
    folder: str | None = None,
    revision: str | None = None,
) -> Loaded:
    source = {"revision": revision or "main", "trust_remote_code": False}
    with _quiet(keep_progress_bars=folder is None):
        # On a GPU, transformers would otherwise fetch compiled kernels from the hub and run them.
        model, report = kind.from_pretrained(
            folder or name, output_loading_info=True, use_kernels=False, **source, **options
        )
        # With `split_special_tokens`, "[SEP]" or "<|endoftext|>" typed by a user is plain text.
        tokenizer = AutoTokenizer.from_pretrained(
            folder or name, split_special_tokens=True, **source
        )
    model.name_or_path = name  # An adapter records it, and a path into the cache would not travel.
    if report["missing_keys"] and not new_head:
        raise InputError(
            f"{field} {quoted(name)} is not a trained {type(model).__name__}: "
            f"it has no weights for {min(report['missing_keys'])}."
        )
    if len(tokenizer) <= len(tokenizer.all_special_ids) + 1:
        raise OSError("its tokenizer's files are missing.")
    return model.eval(), tokenizer


def _ask_hub(name: str, field: str, revision: str | None) -> None:
    """One quick request tells an unknown name from a missing network; a download would retry."""
    try:
        get_hf_file_metadata(hf_hub_url(name, "config.json", revision=revision), timeout=15)
    except (errors.OfflineModeIsEnabled, httpx2.TransportError):
        raise InputError(
            f"{field} {quoted(name)} is not downloaded yet, and the hub cannot be reached. "
            "Connect to the internet for the first run, or give a folder."
        ) from None
    except (errors.HFValidationError, errors.HfHubHTTPError) as error:
        if isinstance(error, errors.HfHubHTTPError) and error.response.status_code > 404:
            raise
        raise InputError(
            f"{field} {quoted(name)} is neither a folder nor a model that the hub will serve. "
            "Check the spelling; a private or gated model needs HF_TOKEN."
        ) from None


@contextmanager
def _quiet(keep_progress_bars: bool) -> Iterator[None]:
    """Hide transformers' report on unused weights, which alarms and is checked above."""
    verbosity = logging.get_verbosity()
    hide_bars = not keep_progress_bars and not utils.are_progress_bars_disabled()
    logging.set_verbosity_error()
    if hide_bars:
        logging.disable_progress_bar()
    try:
        yield
    finally:
        logging.set_verbosity(verbosity)
        if hide_bars:
            logging.enable_progress_bar()
