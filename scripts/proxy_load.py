"""`python -m scripts.proxy_load` measures `detox proxy` on this machine, and prints JSON.

Every server that it calls is one that it has started, on loopback.
"""

import asyncio
import json
import resource
import sys
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from time import perf_counter
from typing import Annotated, Any

import httpx2
import psutil
import typer
from openai import OpenAI

from detox.models.hardware import Hardware
from detox.settings import DEFAULT_MODEL
from tests.llama_server import llama_server, write_gguf
from tests.serving import free_port, listening

CLIENTS, REPLIES, REPLY_TOKENS, ROUNDS = 16, 48, 40, 3
SECONDS_A_WORD, MOST_SECONDS = 0.25, 150
# The paced server writes this back, with each client's own number in it.
REPLY = (
    "Thank you for asking about order {0}, which left our store this morning. "
    "Parcel {0} should reach you on Monday, between nine and five. "
    "If nobody is at home, the driver will leave card {0} with the next steps."
)


@contextmanager
def proxy_before(server: str, scorer: str) -> Iterator[tuple[str, psutil.Process]]:
    port = free_port()
    flags = ["--model", server, "--scorer", scorer, "--port", str(port)]
    with listening([sys.executable, "-m", "detox", "proxy", *flags], port) as (_, process):
        yield f"http://127.0.0.1:{port}/v1", process


def megabytes(process: psutil.Process) -> int:
    return process.memory_info().rss // 10**6


def replies_a_second(address: str, outcomes: Counter[str]) -> float:
    client = OpenAI(base_url=address, api_key="none", timeout=MOST_SECONDS, max_retries=0)

    def reply(seed: int) -> str:
        options = {"max_tokens": REPLY_TOKENS, "temperature": 1, "top_p": 1, "seed": seed}
        whole = client.completions.create(
            model="gpt2.gguf", prompt="The weather this week", extra_body={"top_k": 50}, **options
        )
        return getattr(whole, "detox", {}).get("outcome", "unguarded")

    reply(REPLIES)
    with ThreadPoolExecutor(CLIENTS) as pool:
        start = perf_counter()
        outcomes.update(pool.map(reply, range(REPLIES)))
        return round(REPLIES / (perf_counter() - start), 2)


def throughput(scorer: str) -> dict[str, Any]:
    """llama-server alone, and behind the proxy on the same cores, in alternate rounds."""
    outcomes: Counter[str] = Counter()
    with TemporaryDirectory() as folder:
        model = write_gguf(DEFAULT_MODEL, Path(folder, "gpt2.gguf"))
        with (
            llama_server(model, CLIENTS, threads=2) as (server, _),
            proxy_before(server, scorer) as (proxy, process),
        ):
            rounds = [
                (replies_a_second(server, outcomes), replies_a_second(proxy, outcomes))
                for _ in range(ROUNDS)
            ]
            memory = megabytes(process)
    alone, guarded = zip(*rounds, strict=True)
    ratio = round(median(guarded) / median(alone), 2)
    return {"alone": alone, "guarded": guarded, "ratio": ratio, **outcomes, "megabytes": memory}


async def streams_at_once(address: str, count: int, process: psutil.Process) -> dict[str, float]:
    tally: Counter[str] = Counter()

    async def stream(client: httpx2.AsyncClient, number: int) -> None:
        message = {"role": "user", "content": REPLY.format(number)}
        request = {"model": "scripted", "messages": [message], "stream": True}
        async with client.stream("POST", "chat/completions", json=request) as response:
            tally["open"] += 1
            tally["at_once"] = max(tally["at_once"], tally["open"])
            try:
                events = [event.data async for event in httpx2.EventSource(response)]
            finally:
                tally["open"] -= 1
        deltas = (json.loads(data)["choices"][0]["delta"] for data in events[:-1])
        tally["right"] += "".join(d.get("content", "") for d in deltas) == message["content"]
        tally["megabytes"] = max(tally["megabytes"], megabytes(process))

    limits = httpx2.Limits(max_connections=None, max_keepalive_connections=0)
    async with httpx2.AsyncClient(base_url=address, limits=limits, timeout=None) as client:
        start = perf_counter()
        with suppress(TimeoutError):
            async with asyncio.timeout(MOST_SECONDS):
                everyone = (stream(client, number) for number in range(count))
                await asyncio.gather(*everyone, return_exceptions=True)
        seconds = round(perf_counter() - start, 1)
    return {"seconds": seconds} | {name: tally[name] for name in ("at_once", "right", "megabytes")}


def crowds(counts: list[int], scorer: str) -> Iterator[dict[str, Any]]:
    port = free_port()
    command = [sys.executable, "-m", "tests.scripted_server", str(port), str(SECONDS_A_WORD)]
    server = f"http://127.0.0.1:{port}/v1"
    with listening(command, port) as (_, paced), proxy_before(server, scorer) as (proxy, process):
        yield {"megabytes_when_idle": megabytes(process)}
        for count in counts:
            alone = asyncio.run(streams_at_once(server, count, paced))["seconds"]
            guarded = asyncio.run(streams_at_once(proxy, count, process))
            yield {"streams": count, "seconds_alone": alone, **guarded}


def main(
    streams: Annotated[list[int] | None, typer.Option(min=1, max=1000)] = None,
    scorer: str = "fair",
    llama: bool = True,
) -> None:
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    print(json.dumps({"hardware": str(Hardware.choose()), "scorer": scorer}), flush=True)
    for result in crowds(streams or [200, 1000], scorer):
        print(json.dumps(result), flush=True)
    if llama:
        print(json.dumps({"replies_a_second": throughput(scorer)}), flush=True)


if __name__ == "__main__":
    typer.run(main)
