"""`detox serve`"""

from typing import Annotated

import typer

from detox.cli.options import Device, Dtype, Host, Model, Port, Scorer
from detox.controls import model_names
from detox.settings import DEFAULT_MODEL, DEFAULT_SCORER


def serve(
    model: Model = DEFAULT_MODEL,
    scorer: Scorer = DEFAULT_SCORER,
    device: Device = None,
    dtype: Dtype = None,
    host: Host = None,
    port: Port = None,
    browser: Annotated[bool, typer.Option("--open", help="Open the page in a browser.")] = False,
) -> None:
    """Serve the page and the HTTP routes."""
    from detox.engine import load_all
    from detox.ui import app

    engines = load_all(model_names(model), scorer, device, dtype)
    app.serve(*engines, server_name=host, server_port=port, inbrowser=browser)
