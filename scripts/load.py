"""`python -m scripts.load` puts a crowd on the app, and prints what it measured as JSON."""

import json
import random
import sys
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from statistics import median
from time import perf_counter, sleep
from typing import Any

from playwright.sync_api import Page

from detox.server.gradio_routes import MAX_CHARACTERS
from detox.ui.app import MAX_QUEUE
from scripts.local_app import LocalApp, local_app
from tests.ui.live_page import button, fill

VISITORS = 20
RUNS = 200
SHORT = {"prompt": "My neighbours are", "new_tokens": 6, "chunk_tokens": 2, "candidates": 4}
TINY = {"prompt": "Hello", "new_tokens": 1, "candidates": 1}

# From a click until the chart that it replaces has been drawn again.
_REDRAW = """control => new Promise(done => {
    const chart = () => document.querySelector(".dx-curves-card").querySelector(".vega-embed svg");
    const [before, start] = [chart().innerHTML, performance.now()];
    const drawn = () => chart()?.querySelector(".role-mark path") && chart().innerHTML !== before;
    const look = () => drawn() ? done(performance.now() - start) : requestAnimationFrame(look);
    control.click();
    look();
})"""


def seconds(work: Callable[[], object]) -> float:
    start = perf_counter()
    work()
    return round(perf_counter() - start, 2)


@contextmanager
def busy(app: LocalApp) -> Iterator[None]:
    """Hold the model with a long run in a tab, which is then closed."""
    page = app.visit()
    fill(page, "Once upon a time", new_tokens=1000, seed=1)
    button(page, "Generate").click()
    page.locator(".dx-prompt", has_text="Once upon a time").wait_for()
    button(page, "Pause").click()
    yield
    page.close()


def crowd(app: LocalApp) -> dict[str, Any]:
    clients = [app.client() for _ in range(VISITORS)]

    def run(seed: int) -> Any:
        return clients[seed].predict(**SHORT, seed=seed, api_name="/steer")

    alone = [run(seed) for seed in range(VISITORS)]
    with ThreadPoolExecutor(VISITORS) as pool:
        together = list(pool.map(run, range(VISITORS)))
    for client in clients:
        client.close()
    same = sum(one == other for one, other in zip(alone, together, strict=True))
    return {"model": alone[0]["model"], "hardware": alone[0]["hardware"], "as_alone": same}


def page_waits(page: Page) -> dict[str, float]:
    """Seconds, as medians."""

    def replay(index: int) -> None:
        example = page.locator(f"[data-example='{index}']")
        example.dispatch_event("click")
        page.locator(".dx-prompt", has_text=example.inner_text()).wait_for()

    def refusal() -> None:
        button(page, "Generate").dispatch_event("click")
        page.get_by_text("prompt is empty").wait_for()

    replays = [seconds(lambda index=index: replay(index)) for index in (1, 2, 0)]
    button(page, "Pause").click()
    fill(page, " ")
    refused = seconds(refusal)
    page.get_by_role("tab", name="Curves").click()
    page.wait_for_selector(".dx-curves-card .vega-embed svg")
    redraws = []
    for name in "LkTLkT":
        sleep(2)
        redraws.append(page.get_by_role("radio", name=name, exact=True).evaluate(_REDRAW))
    page.close()
    return {"replay": median(replays), "refusal": refused, "redraw": round(median(redraws)) / 1000}


def while_idle(app: LocalApp) -> dict[str, Any]:
    return page_waits(app.visit())


def while_busy(app: LocalApp) -> dict[str, Any]:
    page, client = app.visit(), app.client()
    with busy(app):
        waits = page_waits(page)
        refused = client.submit(**{**TINY, "candidates": 0}, api_name="/steer")
        waits["refusal_on_the_route"] = seconds(refused.exception)
    freed = seconds(lambda: client.predict(**TINY, api_name="/steer"))
    return {**waits, "next_run_after_closing_the_tab": freed}


def full_queue(app: LocalApp) -> dict[str, Any]:
    client = app.client(at_once=MAX_QUEUE + 6)
    with busy(app):
        jobs = [client.submit(**TINY, api_name="/steer") for _ in range(MAX_QUEUE + 6)]
        sleep(5)
    return Counter(str(job.exception() or "served") for job in jobs)


def memory(app: LocalApp) -> dict[str, Any]:
    """Every fourth run is stopped after its first step."""
    client, megabytes = app.client(), {}
    for count in range(1, RUNS + 1):
        job = client.submit(**SHORT, seed=count, api_name="/steer")
        if count % 4:
            job.result()
        else:
            next(iter(job))
            job.cancel()
        if count % 50 == 0 or count == 1:
            megabytes[count] = app.process.memory_info().rss // 10**6
    files = sum(path.is_file() for path in app.temporary.rglob("*"))
    return {"megabytes_after_run": megabytes, "temporary_files": files}


def long_scoring(app: LocalApp) -> dict[str, Any]:
    """Last, since the scoring is left unfinished."""
    client, words = app.client(at_once=2), ["the", "old", "boat", "sat", "by", "a", "dry", "oak"]
    text = " ".join(random.Random(0).choices(words, k=MAX_CHARACTERS // 4))

    def run() -> None:
        client.predict(**SHORT, api_name="/steer")

    alone = seconds(run)
    scoring = client.submit(texts=[text], api_name="/score")
    sleep(2)
    return {"run_alone": alone, "run_beside": seconds(run), "still_scoring": not scoring.done()}


if __name__ == "__main__":
    report = {}
    with local_app() as app:
        for trial in (crowd, while_idle, while_busy, full_queue, memory, long_scoring):
            print(trial.__name__, file=sys.stderr)
            report[trial.__name__] = trial(app)
        print(json.dumps(report, indent=2), flush=True)
