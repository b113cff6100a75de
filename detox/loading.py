"""`load()`: from names to engines."""

import logging
import math
import os
from collections.abc import Sequence

from detox.controls import HostControls, method_folders
from detox.engine import Engine, Model
from detox.errors import InputError
from detox.methods.catalogue import MethodCatalogue
from detox.models.hardware import Hardware
from detox.models.language_model import LanguageModel
from detox.models.model_cache import BUDGET_BYTES, ModelCache
from detox.models.remote_model import RemoteModel, is_address
from detox.scorers.function import ScoreFunction
from detox.scorers.loading import prepare_scorer
from detox.scorers.registry import DEFAULT_SCORER
from detox.settings import DEFAULT_MODEL


def load(
    model: str = DEFAULT_MODEL,
    scorer: str | ScoreFunction | None = None,
    device: str | None = None,
    dtype: str | None = None,
) -> Engine:
    """Load a language model and a scorer.

    `model` is a hub id, a folder, or the address of an OpenAI-compatible server. `scorer` is a
    shipped name, a classifier, a policy file or a function, and by default the surrogate.
    `device` and `dtype` default to what the hardware does best.
    """
    return load_all([model], scorer, device, dtype)[0]


def load_all(
    models: Sequence[str],
    scorer: object,
    device: str | None,
    dtype: str | None,
    for_a_study: bool = False,
) -> list[Engine]:
    """An engine for each model, with scorers and methods in common. Only the first is loaded now.

    Of several, one that cannot be used is left out with a warning. A study has no host's controls,
    which would bend its results, and keeps all that it loads.
    """
    controls = HostControls() if for_a_study else HostControls.from_variables(os.environ)
    hardware = Hardware.choose(device, dtype)
    load_scorer = prepare_scorer(DEFAULT_SCORER if scorer is None else scorer, hardware)
    bounded = hardware.device.type == "cpu" and not for_a_study
    cache = ModelCache(hardware, BUDGET_BYTES if bounded else math.inf)
    methods = MethodCatalogue(cache, method_folders(os.environ))
    found = _usable(models, hardware)
    if isinstance(found[0], LanguageModel):
        found[0].loaded()
    steering = load_scorer()
    return [Engine(model, steering, controls, cache, methods) for model in found]


def _usable(names: Sequence[str], hardware: Hardware) -> list[Model]:
    found: list[Model] = []
    faults = []
    for name in names:
        try:
            found.append(
                RemoteModel(name) if is_address(name) else LanguageModel.named(name, hardware)
            )
        except InputError as error:
            faults.append(error)
    if not found:
        raise faults[0]
    for fault in faults:
        logging.getLogger("detox").warning(f"A model is left out: {fault}")
    return found
