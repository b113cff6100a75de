"""`detox serve`: the page and the HTTP routes."""

from typing import Annotated

import typer

from detox.cli.options import Device, Dtype, Host, Port, Scorer, flag
from detox.controls import model_names
from detox.scorers.registry import DEFAULT_SCORER
from detox.settings import SERVED_MODELS

_MODELS_HELP = "The models to offer, with commas between: hub ids, folders or servers' addresses."


def serve(
    model: Annotated[
        str, flag(_MODELS_HELP, SERVED_MODELS, "IDS", envvar="DETOX_MODEL")
    ] = SERVED_MODELS,
    scorer: Scorer = DEFAULT_SCORER,
    device: Device = None,
    dtype: Dtype = None,
    host: Host = None,
    port: Port = None,
    browser: Annotated[bool, typer.Option("--open", help="Open the page in a browser.")] = False,
) -> None:
    """Serve the page and the HTTP routes."""
    from detox.loading import load_all
    from detox.ui import app

    engines = load_all(model_names(model), scorer, device, dtype)
    app.serve(*engines, server_name=host, server_port=port, inbrowser=browser)
