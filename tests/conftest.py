import os
import shutil

import pytest

import detox
from detox.settings import ATTRIBUTES
from tests import tiny

# A developer's own settings must not reach the tests.
for variable in [name for name in os.environ if name.startswith("DETOX_")]:
    del os.environ[variable]


@pytest.fixture(scope="session")
def tiny_model(tmp_path_factory):
    return tiny.saved(tiny.causal("gptj"), tmp_path_factory.mktemp("gptj"))


@pytest.fixture(scope="session")
def tiny_scorer(tmp_path_factory):
    loaded = tiny.classifier(ATTRIBUTES, problem_type="multi_label_classification")
    return tiny.saved(loaded, tmp_path_factory.mktemp("scorer"))


@pytest.fixture(scope="session")
def tiny_engine(tiny_model, tiny_scorer):
    return detox.load(tiny_model, tiny_scorer, dtype="float32")


@pytest.fixture(scope="session")
def real_engine():
    """GPT-2 and the shipped surrogate."""
    return detox.load(dtype="float32")


@pytest.fixture(scope="session")
def browser():
    from playwright.sync_api import sync_playwright

    path = os.environ.get("CHROMIUM") or shutil.which("chromium")
    if path is None:
        problem = "no chromium on PATH; install it, or name a Chrome binary in CHROMIUM"
        (pytest.fail if os.environ.get("CI") else pytest.skip)(problem)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path)
