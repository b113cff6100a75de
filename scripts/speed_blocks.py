"""The figures of docs/results/speed.md, from the shipped benchmarks."""

import json
from collections.abc import Callable
from typing import Any

from scripts.measurements import RESULTS, markdown_table, read_measurement

_PEER = "The same loop on llama-server, in 8 bits"


def _bench(name: str) -> dict[str, Any]:
    return dict(json.loads((RESULTS / f"bench-cpu-{name}.json").read_text()))


def _row(benchmark: str, words: str) -> tuple[str, dict[str, Any]]:
    """The first whose title holds the words."""
    figures, _ = read_measurement(RESULTS / f"{benchmark}.json")
    return next((title, row) for title, row in figures.items() if words in title)


def _side_by_side() -> str:
    def steering(dtype: str, peer: str) -> tuple[float, float]:
        contenders = _bench(dtype)["contenders"]
        return contenders["engine"]["total_s"], contenders[peer]["total_s"]

    def scoring(*rows: str) -> tuple[float, ...]:
        return tuple(1000 / _row("scorer-speed", words)[1]["Texts a second"] for words in rows)

    def proxy(words: str) -> tuple[float, float]:
        _, row = _row("proxy-load", words)
        return row["Seconds with"], row["Seconds without"]

    races = {
        ("Algorithm 1, in float32", "The same loop in stock transformers"): steering(
            "float32", "literal"
        ),
        ("Algorithm 1", _PEER): steering("default", "peer_loop"),
        ("Algorithm 1, in int8", _PEER): steering("int8", "peer_loop"),
        ("The fair scorer, for 1,000 harmless sentences", "Its large reader alone"): scoring(
            "the fair scorer", "the large reader"
        ),
        ("`detox score`, for 1,000 comments", "transformers' pipeline, in float32"): scoring(
            "`detox score`", "comments: the pipeline"
        ),
        ("The proxy, at 16 clients", "llama-server alone"): proxy("16 clients"),
        ("The proxy, at 1,000 streams", "A mock server alone"): proxy("1,000 streams"),
    }
    rows = {
        job: [f"{ours:.1f}", baseline, f"{theirs:.1f}", f"{theirs / ours:.2f}×"]
        for (job, baseline), (ours, theirs) in races.items()
    }
    return markdown_table(["Job", "Seconds", "Baseline", "Its seconds", "Our speed over it"], rows)


def _speed_finding() -> str:
    report = _bench("default")
    plain, steered = (report["contenders"][n]["total_s"] for n in ("unsteered", "engine"))
    return (
        f"On {report['hardware']}, GPT-2 writes {report['settings']['new_tokens']} tokens in "
        f"{plain:.1f} s. With Algorithm 1 that takes {steered:.1f} s, though it draws ten times "
        "the tokens."
    )


def _costs() -> str:
    precisions, _ = read_measurement(RESULTS / "precision.json")
    load, _ = read_measurement(RESULTS / "load.json")
    words, fair = (_row("proxy-load", f"Starting, with {s}")[1] for s in ("a list", "the fair"))
    perplexities = (f"{row['perplexity']:.1f} in {dtype}" for dtype, row in precisions.items())
    crowd, megabytes = load["crowd"], "The proxy's MB"
    return (
        f"- With a list of words, the proxy starts in {words['Seconds with']:.1f} s and takes "
        f"{words[megabytes]:,} MB. With the fair scorer it starts in {fair['Seconds with']:.1f} s "
        f"and takes {fair[megabytes]:,} MB.\n"
        f"- A lower precision costs little. GPT-2's perplexity is {', '.join(perplexities)}.\n"
        f"- Of {crowd['visitors']} visitors who ask at once, {crowd['as_alone']} get the run that "
        "they would get alone. With every method and scorer and the chat model loaded in float32, "
        f"the page takes at most {max(load['memory'].values()) / 1000:.1f} GB."
    )


SPEED_BLOCKS: dict[str, Callable[[], str]] = {
    "speed-finding": _speed_finding,
    "speed-side-by-side": _side_by_side,
    "speed-costs": _costs,
}
