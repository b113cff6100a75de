"""The real app on a free port of this machine, and a browser to visit it with."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import psutil
from gradio_client import Client
from playwright.sync_api import Browser, Page, sync_playwright

from tests.serving import chromium_path, served


@dataclass(frozen=True)
class LocalApp:
    url: str
    process: psutil.Process
    temporary: Path  # The server's own folder of temporary files.
    browser: Browser

    def client(self, at_once: int = 1) -> Client:
        return Client(self.url, max_workers=at_once + 2, verbose=False, analytics_enabled=False)

    def visit(self) -> Page:
        page = self.browser.new_page(viewport={"width": 1366, "height": 768})
        page.set_default_timeout(300_000)
        page.goto(self.url)
        page.wait_for_selector("li.dx-row")
        return page


@contextmanager
def local_app(*flags: str) -> Iterator[LocalApp]:
    with TemporaryDirectory() as folder:
        variables = {**os.environ, "TMPDIR": folder, "GRADIO_TEMP_DIR": folder}
        command = [sys.executable, "-m", "detox", "serve", *flags]
        with served(command, variables, stdout=sys.stderr) as server:
            [process] = (p for p in psutil.Process().children() if "serve" in p.cmdline())
            with sync_playwright() as playwright:
                browser = playwright.chromium.launch(executable_path=chromium_path())
                yield LocalApp(str(server.base_url), process, Path(folder), browser)
