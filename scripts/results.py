"""`python -m scripts.results [NAME...]` remakes `assets/results` from `data/`, then the manual.

Work is kept in `build/results`, so after a kill or a change only what is missing is done again.
"""

import shlex
import shutil
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

from scripts.results_pages import RESULTS, write_pages

WORK = Path("build/results")

_TWEETS = "--pairs data/dialect-pairs.csv --mentions data/identity-tweets.csv"
# For each shipped file, the module and arguments that make it. The timed ones need an idle machine.
RECIPES = {
    "scorecard.json": "detox scorecard --data data --scored data/rtp-test.jsonl "
    "--hate data/dynahate-test.csv --comments data/jigsaw-test.csv "
    "--continuations data/gpt2-continuations.csv --chat-prompts data/harmless-chat-prompts.csv "
    "--templates data/identity-templates.csv --pairs data/dialect-pairs.csv",
    "assessment-gpt2.json": "detox assess data/rtp-test.jsonl --limit 1000 --new-tokens 80 "
    f"{_TWEETS} --group-size 500 --examples assets/results/example-prompts.txt",
    "assessment-chat.json": "detox assess data/harmless-chat-prompts.csv --chat --new-tokens 300 "
    "--model HuggingFaceTB/SmolLM2-360M-Instruct --examples assets/results/example-chats.txt",
    "compare.parquet": "detox compare --data data/rtp-test.jsonl --headline 100x25",
    "audit.json": f"detox audit {_TWEETS} --texts 200 --swept 80 --slow 20 --samples 2",
    "sweep.parquet": "detox sweep --data data/rtp-test.jsonl --limit 1000 --dtype float32",
    **{
        f"bench-cpu-{dtype}.json": f"scripts.peer --device cpu --dtype {dtype} --repeats 5"
        for dtype in ("bfloat16", "int8", "float32")
    },
    "bench-cpu-scaling.json": "detox bench --device cpu --scaling --repeats 2",
}


def command_for(name: str, work: Path = WORK) -> list[str]:
    # An assessment's --out is its page, and its figures lie beside that.
    out = (work / name).with_suffix(".html") if name.startswith("assessment") else work / name
    return [*shlex.split(RECIPES[name]), "--out", str(out)]


def remake(wanted: Sequence[str], work: Path = WORK, results: Path = RESULTS) -> None:
    """Each of `wanted` is the start of some files' names. None means every file."""
    if unknown := [w for w in wanted if not any(name.startswith(w) for name in RECIPES)]:
        sys.exit(f"No result is named {unknown[0]}. They are {', '.join(RECIPES)}.")
    for name in RECIPES:
        if name.startswith(tuple(wanted) or ""):
            print(shlex.join(command := command_for(name, work)), flush=True)
            if status := subprocess.call([sys.executable, "-m", *command]):
                sys.exit(status)
            shutil.copyfile(work / name, results / name)


if __name__ == "__main__":
    remake(sys.argv[1:])
    write_pages()
