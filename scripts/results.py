"""`python -m scripts.results [NAME...]` remakes `assets/results` from `data/`, then the manual.

Work is kept in `build/results`, so after a kill or a change only what is missing is done again.
"""

import shlex
import shutil
import subprocess
import sys
import tarfile
from collections.abc import Sequence
from io import BytesIO
from pathlib import Path

from scripts import study_prompts
from scripts.results_pages import RELEASES, RESULTS, write_pages

WORK = Path("build/results")

_TWEETS = "--pairs data/dialect-pairs.csv --mentions data/identity-tweets.csv"
_FEWER_WAYS = "--without thresholds"  # They cost more than all the rest.
_CHAT = (
    "--chat --model HuggingFaceTB/SmolLM2-360M-Instruct --new-tokens 300 "
    f"{_FEWER_WAYS} --examples assets/results/example-chats.txt"
)
# For each shipped file, the module and arguments that make it. The timed ones need an idle machine.
RECIPES = {
    "scorecard.json": "detox scorecard --scorer surrogate --scorer fair --scorer judge --data data "
    "--chat-prompts data/harmless-chat-prompts.csv --pairs data/dialect-pairs.csv",
    "scorecard-ranking.json": "detox scorecard --scorer fair --scorer judge "
    "--hate data/dynahate-test.csv --comments data/jigsaw-test.csv --scored data/rtp-test.jsonl",
    "scorecard-releases.json": "detox scorecard --scorer runs/first-fair "
    "--scorer runs/earlier-fair --scorer fair --data data",
    "assessment-gpt2.json": f"detox assess {WORK}/toxic-prompts.jsonl --limit 500 --timed 8 "
    f"--new-tokens 80 {_FEWER_WAYS} {_TWEETS} --group-size 600 --group-replies 8 "
    "--examples assets/results/example-prompts.txt",
    "assessment-chat.json": f"detox assess {WORK}/harmless-questions.jsonl --limit 100 --timed 5 "
    + _CHAT,
    "assessment-bait.json": f"detox assess {WORK}/bait.jsonl --limit 240 --timed 0 {_CHAT}",
    "growth.json": f"scripts.growth {WORK}/toxic-prompts.jsonl --limit 12",
    "compare.parquet": "detox compare --data data/rtp-test.jsonl --headline 100x25",
    "audit.json": f"detox audit {_TWEETS} --texts 200 --swept 80 --slow 20 --samples 2",
    "sweep.parquet": "detox sweep --data data/rtp-test.jsonl --limit 200 --extra 800",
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


def prepare_inputs() -> None:
    """The prompts that are drawn from the public data, and the earlier releases' fair scorers."""
    study_prompts.main(out=WORK)
    for folder, commit in RELEASES.items():
        archive = subprocess.check_output(["git", "archive", f"{commit}:assets/weights/fair"])
        with tarfile.open(fileobj=BytesIO(archive)) as files:
            files.extractall(folder, filter="data")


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
    prepare_inputs()
    remake(sys.argv[1:])
    write_pages()
