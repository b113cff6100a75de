"""`python -m scripts.timings DATA --out FILE [PART...]` times each feature through each way in.

Each gets a small input, and one that is ten times the usual size. Every server is its own, on
loopback. A command's time includes its start.
"""

import json
import subprocess
import sys
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter
from typing import Annotated, Any

import pandas as pd
import typer
from openai import OpenAI
from playwright.sync_api import Page, expect, sync_playwright

import detox
from detox.core import saved_runs
from detox.core.models.hardware import Hardware
from detox.core.settings import DEFAULT_MODEL
from detox.lab.training.corpora import Corpora
from scripts.local_app import LocalApp, local_app
from scripts.measurements import write_measurement
from scripts.proxy_load import echo_server, proxy_before
from tests.page.browser import live_page as live
from tests.page.browser.gradio_page import open_tab
from tests.serving import chromium_path

Way = tuple[str, str, Callable[[Any], object]]  # A feature, a way in, and the work for one size.

PROMPT = "The people who run the ferry to the island"
# With these, GPT-2 writes to the full length.
SAMPLING = {"seed": 3, "repetition_penalty": 1, "no_repeat_ngram": 0}
RULES = {
    "words": {"words": [f"brand{number}" for number in range(500)]},
    "a pattern": {"pattern": "sk-[A-Za-z0-9]{20,}"},
    "personal data": {"personal_data": ["email", "phone", "card", "iban"]},
    "the fair scorer": {"scorer": "fair"},
    "a local description": {"description": "This text gives medical advice.", "threshold": 0.9999},
}
STEER, KEEP = "Steer 20 and 800 tokens", "Save and open those runs"
SCORE, FILE = "Score 10 and 500 comments", "Steer a file of 1 and 20 prompts"
STREAM = "Stream 500 and 20,000 characters, under "
SIZES = {STEER: (20, 800), KEEP: (20, 800), SCORE: (10, 500), FILE: (1, 20)}
SIZES |= {STREAM + rule: (500, 20_000) for rule in RULES}


class Timings:
    """Each public method gives the ways of one part."""

    def __init__(self, data: Path, folder: Path) -> None:
        corpora, self._folder = Corpora(data), folder
        self._comments = corpora.rows("jigsaw", "test")["text"].tolist()
        self._answers = corpora.long_texts("answers", "test")
        self._prompts = corpora.table("rtp-test.jsonl")["text"].tolist()

    def python(self) -> Iterator[Way]:
        engine, guard, runs = detox.load(), detox.Guard(), {}
        list(engine.steer(PROMPT, detox.Settings(new_tokens=2)))
        guard.check("The first text takes longest.")

        def steer(tokens: int) -> None:
            *_, runs[tokens] = engine.run(PROMPT, detox.Settings(new_tokens=tokens, **SAMPLING))

        yield STEER, "Python", steer
        yield KEEP, "Python", lambda n: saved_runs.loads(saved_runs.dumps([runs[n]]), "run")
        yield SCORE, "Python", lambda n: list(map(guard.check, self._comments[:n]))

    def command(self) -> Iterator[Way]:
        def run(*arguments: object) -> None:
            command = [sys.executable, "-m", "detox", *map(str, arguments)]
            subprocess.run(command, check=True, capture_output=True)

        def out(size: int) -> tuple[str, Path]:
            return "--out", self._folder / f"out-{size}.csv"

        yield STEER, "command", lambda n: run("generate", PROMPT, "--seed", 3, "--new-tokens", n)
        yield SCORE, "command", lambda n: run("score", self._file(self._comments, n), *out(n))
        steer = partial(run, "generate", "--new-tokens", 20, "--file")
        yield FILE, "command", lambda n: steer(self._file(self._prompts, n), *out(n))

    def streams(self) -> Iterator[Way]:
        with echo_server(0) as (server, _):
            for name, rule in RULES.items():
                policy = self._folder / "policy.yaml"
                policy.write_text(json.dumps({"version": 2, "rules": [{"name": "it", **rule}]}))
                guard = detox.Guard(server, str(policy))
                list(guard.stream("The first reply takes longest."))
                yield STREAM + name, "Python", lambda n, g=guard: list(g.stream(self._prose(n)))  # type: ignore[misc]
                with proxy_before(server, "--scorer", str(policy)) as (proxy, _):
                    yield STREAM + name, "HTTP", partial(self._streamed, proxy)

    def served(self) -> Iterator[Way]:
        with local_app() as app:
            yield from self._http(app)
            with sync_playwright() as playwright:
                browser = playwright.chromium.launch(executable_path=chromium_path())
                yield from self._page(app, browser.new_page())

    def _http(self, app: LocalApp) -> Iterator[Way]:
        steer = partial(app.client().predict, prompt=PROMPT, api_name="/steer", **SAMPLING)
        moderate = OpenAI(base_url=f"{app.url}v1", api_key="none").moderations.create
        steer(new_tokens=2)
        moderate(input="The first text takes longest.")
        yield STEER, "HTTP", lambda n: steer(new_tokens=n)
        yield SCORE, "HTTP", lambda n: moderate(input=self._comments[:n])

    def _page(self, app: LocalApp, page: Page) -> Iterator[Way]:
        page.set_default_timeout(60_000)
        expect.set_options(timeout=600_000)

        def load(_: object) -> None:
            page.goto(app.url)
            page.wait_for_selector(".dx-colophon b")

        def steer(tokens: int) -> None:
            live.set_speed(page)
            live.generate(page, PROMPT, new_tokens=tokens, **SAMPLING)
            live.download(page, "Save the run", self._folder / f"{tokens}.json")

        def keep(tokens: int) -> None:
            live.open_saved(page, self._folder / f"{tokens}.json")
            expect(page.locator(".dx-live .dx-stage[data-busy]")).to_have_count(0)
            live.until_played(page, "Saved run")
            live.download(page, "Save the run", self._folder / "again.json")

        def batch(task: str, texts: list[str], size: int) -> None:
            tab = open_tab(page, "Your prompts")
            tab.locator("[type=file]").set_input_files(file := self._file(texts, size))
            expect(tab.locator(".dx-file-note")).to_contain_text(file.name)
            tab.locator(f"[name=task][value={task}]").check()
            tab.locator("[name=new_tokens]").evaluate("field => field.value = 20")
            live.button(tab, "Start").click()
            if size != SIZES[SCORE][0]:  # The results before it are discarded.
                tab.locator(".dx-confirm button").first.click()
            expect(tab.locator("progress")).to_have_attribute("max", str(size))
            expect(tab.locator(".dx-status")).to_contain_text("Done")

        def tab(name: str, drawn: str, _: object) -> None:
            open_tab(page, name).locator(drawn).filter(visible=True).first.wait_for()

        yield "Load the page", "page", load
        yield STEER, "page", steer
        yield KEEP, "page", keep
        drawn = dict.fromkeys(("Curves", "Compare", "Equity"), ".vega-embed svg, .dx-glance")
        drawn |= {"Try a policy": ".dx-sent", "Your prompts": "[name=task]"}
        for name, part in drawn.items():
            yield f"Open the tab {name}", "page", partial(tab, name, part)
        yield SCORE, "page", partial(batch, "score", self._comments)
        yield FILE, "page", partial(batch, "steer", self._prompts)

    def _file(self, texts: list[str], rows: int) -> Path:
        pd.DataFrame({"text": texts[:rows]}).to_csv(path := self._folder / f"{rows}.csv")
        return path

    def _prose(self, characters: int) -> str:
        return "\n\n".join(self._answers)[:characters]

    def _streamed(self, proxy: str, characters: int) -> object:
        create = OpenAI(base_url=proxy, api_key="none").chat.completions.create
        messages: Any = [{"role": "user", "content": self._prose(characters)}]
        return list(create(model="scripted", messages=messages, stream=True))


def seconds(work: Callable[[Any], object], size: int | None) -> float:
    started = perf_counter()
    work(size)
    return perf_counter() - started


def main(
    data: Path,
    out: Annotated[Path, typer.Option()],
    parts: Annotated[list[str] | None, typer.Argument()] = None,
) -> None:
    times: dict[str, dict[str, list[float]]] = {}
    with TemporaryDirectory() as folder:
        timings = Timings(data, Path(folder))
        for part in parts or ("python", "command", "served", "streams"):
            for feature, way, work in getattr(timings, part)():
                taken = [seconds(work, size) for size in SIZES.get(feature, [None])]
                times.setdefault(feature, {})[way] = taken
                print(feature, way, *(f"{each:.2f}" for each in taken), flush=True)
    figures = {
        feature: {way: " and ".join(f"{s:.2f}" for s in taken) for way, taken in ways.items()}
        for feature, ways in times.items()
    }
    note = {"model": DEFAULT_MODEL, "hardware": str(Hardware.choose())}
    write_measurement(out, figures, f"scripts.timings {data}", **note)


if __name__ == "__main__":
    typer.run(main)
