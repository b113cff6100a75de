import os
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest

from detox.methods.registry import METHODS
from tests.serving import served


@pytest.mark.downloads
def test_the_app_starts_under_zerogpus_emulation_with_every_method(
    tiny_model, tiny_chat_model, tiny_methods, tmp_path, capfd
):
    reports = []

    class Scheduler(BaseHTTPRequestHandler):
        def do_POST(self):
            reports.append(self.path)
            self.send_response(200)
            self.send_header("content-length", "0")
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Scheduler) as scheduler:
        threading.Thread(target=scheduler.serve_forever, args=[0.01], daemon=True).start()
        variables = os.environ | {
            "SPACE_ID": "someone/detox",
            "SPACES_ZERO_GPU": "true",
            "SPACES_ZERO_DEVICE_API_URL": f"http://127.0.0.1:{scheduler.server_port}",
            "ZEROGPU_OFFLOAD_DIR": str(tmp_path),
            "DETOX_MODEL": f"{tiny_model},{tiny_chat_model}",
            "DETOX_METHODS": str(tiny_methods),
        }
        command, root = [sys.executable, "-m", "tests.server.zero_gpu"], Path(__file__).parents[2]
        with served(command, variables, cwd=root) as server:
            page = server.get("config").text
        scheduler.shutdown()
    assert "NVIDIA" in page and "float16" in page
    assert {f"loaded {name}" for name in METHODS} <= set(capfd.readouterr().out.splitlines())
    assert any("startup-report" in path for path in reports)
