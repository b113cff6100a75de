"""What every study does first: find its processes and device, and the prompts that it can use."""

import atexit
import os
from collections.abc import Callable

from accelerate import PartialState

from detox.engine import Engine, Model
from detox.errors import InputError, ModelServerError, quoted
from detox.loading import load_all
from detox.models.hardware import Hardware
from detox.models.language_model import LanguageModel
from detox.models.remote_model import RemoteModel, is_address
from detox.prompts import Prompt
from detox.support.provenance import model_id
from detox.tables.prompts import PromptReader
from detox.tables.reading import Table

NumberedPrompt = tuple[int, Prompt]  # Its id is its place among the file's rows.


def join_processes(device: str | None, dtype: str | None) -> tuple[PartialState, Hardware]:
    on_gpu = Hardware.choose(device).device.type == "cuda"
    # Only finished rows cross between processes, and gloo lets several of them share a GPU.
    processes = PartialState(cpu=not on_gpu, backend="gloo" if "LOCAL_RANK" in os.environ else None)
    # Left to the interpreter's exit, gloo's threads sometimes abort the process.
    atexit.register(processes.destroy_process_group)
    spread = on_gpu and processes.num_processes > 1
    return processes, Hardware.choose(str(processes.device) if spread else device, dtype)


def study_engine(model: str, scorer: str, hardware: Hardware) -> Engine:
    dtype = None if hardware.automatic else hardware.precision
    return load_all([model], scorer, str(hardware.device), dtype, for_a_study=True)[0]


def name_of(model: str) -> str:
    """What a table calls a model. A server's address is no part of a result."""
    return RemoteModel(model).name if is_address(model) else model_id(model)


def usable_prompts(
    table: Table, read: PromptReader, model: Model, new_tokens: int, warn: Callable[[str], None]
) -> list[NumberedPrompt]:
    """The prompts that the model can continue, with their ids."""
    prompts = []
    for index, row in enumerate(table.rows):
        try:
            if row.problem:
                raise InputError(row.problem)
            prompt = read(row)
            if isinstance(model, LanguageModel):
                model.encode(prompt, new_tokens)
            else:
                model.check_room(prompt, new_tokens)
            prompts.append((index, prompt))
        except ModelServerError:
            raise
        except InputError as error:
            warn(f"Row {row.number} is left out: {error}")
    if not prompts:
        raise InputError(f"{quoted(table.name)} holds no prompt that the model can continue.")
    return prompts
