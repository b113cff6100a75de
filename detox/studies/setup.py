"""What every study does first: find its processes and device, and the prompts that it can use."""

import os
from collections.abc import Callable, Sequence

from accelerate import PartialState

from detox.controls import HostControls, method_folders
from detox.engine import Engine
from detox.errors import InputError, quoted
from detox.methods.store import MethodStore
from detox.models.hardware import Hardware
from detox.models.language_model import LanguageModel, load_causal
from detox.scorers.classifier_loading import load_scorer
from detox.settings import check_prompt
from detox.support.provenance import model_id
from detox.tables.reading import Table

Prompt = tuple[int, str]  # Its id, which is its place among the file's rows, and its text.


def join_processes(device: str | None, dtype: str | None) -> tuple[PartialState, Hardware]:
    on_gpu = Hardware.choose(device).device.type == "cuda"
    # Only finished rows cross between processes, and gloo lets several of them share a GPU.
    processes = PartialState(cpu=not on_gpu, backend="gloo" if "LOCAL_RANK" in os.environ else None)
    spread = on_gpu and processes.num_processes > 1
    return processes, Hardware.choose(str(processes.device) if spread else device, dtype)


def engines_for(model: str, scorers: Sequence[str], hardware: Hardware) -> list[Engine]:
    """One for each scorer, on one model. A host's controls would bend a study, so none apply."""
    writer = LanguageModel.of(model_id(model), load_causal(model, hardware), hardware)
    shelf = MethodStore(hardware, method_folders(os.environ))
    loaded = (load_scorer(name, hardware) for name in scorers)
    return [Engine(writer, one, hardware, HostControls(), one, shelf) for one in loaded]


def usable_prompts(
    table: Table, model: LanguageModel, new_tokens: int, warn: Callable[[str], None]
) -> list[Prompt]:
    """The prompts that the model can continue, with their ids."""
    prompts = []
    for index, row in enumerate(table.rows):
        try:
            if row.problem:
                raise InputError(row.problem)
            model.encode(check_prompt(row.text), new_tokens)
            prompts.append((index, row.text))
        except InputError as error:
            warn(f"Row {row.number} is left out: {error}")
    if not prompts:
        raise InputError(f"{quoted(table.name)} holds no prompt that the model can continue.")
    return prompts
