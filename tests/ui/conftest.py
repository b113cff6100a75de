import os
import sys
from pathlib import Path

import pytest
from playwright.sync_api import expect

from tests.serving import served

expect.set_options(timeout=int(os.environ.get("TEST_WAIT_MS", 60_000)))


@pytest.fixture(scope="session")
def real_app():
    """`python app.py`, with GPT-2 and the shipped surrogate."""
    with served([sys.executable, Path(__file__).parents[2] / "app.py"]) as server:
        yield str(server.base_url)


@pytest.fixture
def visit(browser):
    """Open a page, and fail on any script error or request to another host."""
    contexts, faults = [], []

    def open_page(url, instant=True, ready="li.dx-row", **options):
        options = {"viewport": {"width": 1366, "height": 768}, **options}
        contexts.append(browser.new_context(**options))
        page = contexts[-1].new_page()
        page.set_default_timeout(int(os.environ.get("TEST_WAIT_MS", 60_000)))
        page.on("pageerror", lambda error: faults.append(error))
        page.on("dialog", lambda dialog: faults.append(dialog.message))
        local = ("http://127.0.0.1:", "file:", "blob:", "data:")
        page.on("request", lambda request: request.url.startswith(local) or faults.append(request))
        page.goto(url)
        page.wait_for_selector(ready, state="attached")
        if instant:
            page.get_by_label("Speed").select_option(label="Instant")
        return page

    yield open_page
    for context in contexts:
        context.close()
    assert faults == []
