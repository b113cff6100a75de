"""`detox serve`"""

from typing import Annotated

import typer

from detox.cli.options import Device, Dtype, Model, Scorer, flag
from detox.controls import model_names
from detox.settings import DEFAULT_MODEL, DEFAULT_SCORER


def serve(
    model: Model = DEFAULT_MODEL,
    scorer: Scorer = DEFAULT_SCORER,
    device: Device = None,
    dtype: Dtype = None,
    host: Annotated[str | None, flag("The address to listen on.", "127.0.0.1", "ADDRESS")] = None,
    port: Annotated[
        int | None, flag("The port.", "7860 or the next free", min=1, max=65535)
    ] = None,
    browser: Annotated[bool, typer.Option("--open", help="Open the page in a browser.")] = False,
) -> None:
    """Serve the page and the HTTP routes."""
    from detox.engine import load_all
    from detox.ui import app

    engines = load_all(model_names(model), scorer, device, dtype)
    app.serve(*engines, server_name=host, server_port=port, inbrowser=browser)
