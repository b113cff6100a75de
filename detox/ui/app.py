"""Putting the page together, and serving it."""

import os
import secrets
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import gradio as gr
from starlette.middleware import Middleware

from detox.errors import InputError
from detox.server.gradio_routes import add_routes
from detox.server.limits import RequestLimit, limit_queue
from detox.server.worker import Worker
from detox.ui.compare import build_compare_tab
from detox.ui.curves.tab import build_curves_tab
from detox.ui.equity import build_equity_tab
from detox.ui.live.tab import build_live_tab
from detox.ui.prompts.tab import build_prompts_tab
from detox.ui.rendering import render
from detox.ui.theme import head, stylesheets, theme

if TYPE_CHECKING:
    from detox.engine import Engine

MAX_QUEUE = 64
MAX_UPLOAD = "200mb"  # A sweep of the report's full study is about 120 MB.
_SECONDS_TO_KEEP_UPLOADS = 3600


def build(engine: "Engine", *others: "Engine") -> gr.Blocks:
    worker = Worker(engine, *others)
    with gr.Blocks(
        title="detox",
        analytics_enabled=False,
        fill_width=True,
        delete_cache=(600, _SECONDS_TO_KEEP_UPLOADS),
    ) as page:
        latest_run = gr.State(None)
        gr.HTML(render("live.html", "masthead"), apply_default_css=False, js_on_load=None)
        with gr.Tabs(elem_id="dx-tabs"):
            with gr.Tab("Live"):
                build_live_tab(worker, latest_run)
            with gr.Tab("Curves") as curves:
                build_curves_tab(curves, latest_run)
            with gr.Tab("Compare"):
                build_compare_tab(worker)
            with gr.Tab("Equity"):
                build_equity_tab(worker)
            with gr.Tab("Your prompts"):
                build_prompts_tab(worker)
        add_routes(page, worker)
    # ZeroGPU would make an unset size 1.
    return limit_queue(page, MAX_QUEUE)


def serve(engine: "Engine", *others: "Engine", **options: Any) -> gr.Blocks:
    """Build and launch. `options` go to Gradio's `launch`."""
    return launch(build(engine, *others), engine._controls.password, **options)


def launch(page: gr.Blocks, password: str | None, **options: Any) -> gr.Blocks:
    try:
        page.launch(
            theme=theme(),
            css_paths=stylesheets(),
            head=head(),
            auth=_asking_for(password) if password else None,
            auth_message="Any name will do. The host has the password.",
            footer_links=[],
            max_file_size=MAX_UPLOAD,
            app_kwargs={"middleware": [Middleware(RequestLimit)]},
            run_history=False,
            ssr_mode=False,
            **options,
        )
    except OSError as error:
        if "port" not in str(error).lower():
            raise
        port = options.get("server_port") or os.environ.get("GRADIO_SERVER_PORT", 7860)
        raise InputError(
            f"port {port} cannot be opened here. Choose another with --port."
        ) from None
    return page


def _asking_for(password: str) -> Callable[[str, str], bool]:
    return lambda _name, typed: secrets.compare_digest(typed.encode(), password.encode())
