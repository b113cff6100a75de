"""What users install runs outside the checkout, weights included."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.serving import served

ROOT = Path(__file__).parent.parent


@pytest.mark.downloads
def test_a_wheel_generates_and_serves(tmp_path):
    source, site = tmp_path / "source", tmp_path / "site"
    for folder in ("detox", "assets"):
        shutil.copytree(ROOT / folder, source / folder)
    for file in filter(Path.is_file, ROOT.iterdir()):
        shutil.copy(file, source)
    pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", "--target", site]
    subprocess.run([*pip, source], check=True)
    shutil.rmtree(source)
    for folder, installed in [("detox", "detox"), ("assets", "detox/assets")]:
        files = (path for path in (ROOT / folder).rglob("*.*") if path.suffix != ".pyc")
        assert all((site / installed / path.relative_to(ROOT / folder)).exists() for path in files)

    there = {"cwd": tmp_path, "env": os.environ | {"PYTHONPATH": str(site)}}
    where = [sys.executable, "-c", "from detox.support.paths import ASSETS; print(ASSETS)"]
    assert subprocess.check_output(where, text=True, **there).strip() == str(site / "detox/assets")
    generate = [site / "bin/detox", "generate", "Hello", "--new-tokens", "3", "--json"]
    assert len(json.loads(subprocess.check_output(generate, **there))["candidates"]) == 10
    with served([site / "bin/detox", "serve"], **there) as server:
        assert "Recorded examples" in server.get("config").text
