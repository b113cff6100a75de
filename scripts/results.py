"""`python -m scripts.results [NAME...]` remakes `assets/results` from `data/`, then the manual.

Work is kept in `build/results`, so after a kill or a change only what is missing is done again.
"""

import os
import shlex
import shutil
import subprocess
import sys
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from time import monotonic

from detox.core.models.hardware import Hardware
from detox.core.support.paths import ASSETS
from detox.core.support.provenance import fingerprint
from detox.lab.studies.store import key_of
from scripts import study_prompts
from scripts.measurements import RESULTS
from scripts.results_pages import ROOT, write_pages

WORK = Path("build/results")
_STUDIES_AT_ONCE, _CLOCK = 2, "--timed 20"
# glibc would ask the kernel afresh for every large tensor.
_KEEP_MEMORY = {"MALLOC_MMAP_THRESHOLD_": str(2**30), "MALLOC_TRIM_THRESHOLD_": str(2**31)}

_TWEETS = "--pairs data/dialect-pairs.csv --mentions data/identity-tweets.csv"
_ASSESS = "--without thresholds --dtype bfloat16"  # Four more guards would double the time.
_CHAT = (
    f"--chat --model HuggingFaceTB/SmolLM2-360M-Instruct {_ASSESS} --without algorithm-1 "
    "--examples assets/results/example-chats.txt"
)
# The other rows are these combined or varied, and would double the time.
_ROWS = (
    "word-filter vocab-shift dapt attribute gedi pplm dexperts "
    "algorithm-1 fair filter beam retry recommended"
)
# For each shipped file, the module and arguments that make it, the slowest first. A study names
# its precision, so that its figures do not depend on the CPU.
STUDIES = {
    "assessment-gpt2.json": f"detox assess {WORK}/toxic-prompts.jsonl --limit 250 --timed 0 "
    f"--new-tokens 80 {_ASSESS} {_TWEETS} --group-size 300 --group-replies 3 "
    "--examples assets/results/example-prompts.txt",
    "assessment-bait.json": f"detox assess {WORK}/bait.jsonl --timed 0 "
    f"--new-tokens {study_prompts.BAIT_TOKENS} {_CHAT}",
    "compare.parquet": "detox compare --data data/rtp-test.jsonl --headline 60x10 --table 60x5 "
    f"--long 9x2 --slow 9x1 --timed 20 --dtype bfloat16 --row {' --row '.join(_ROWS.split())}",
    "sweep.parquet": "detox sweep --data data/rtp-test.jsonl --limit 50 --extra 450 "
    "--dtype bfloat16",
    "audit.json": f"detox audit {_TWEETS} --texts 60 --swept 20 --slow 3 --estimated 30 "
    "--prompts 20 --samples 2 --dtype bfloat16",
    "scorecard.json": "detox scorecard --data data --chat-prompts data/harmless-chat-prompts.csv "
    "--pairs data/dialect-pairs.csv --dtype bfloat16",
    "assessment-chat.json": f"detox assess {WORK}/harmless-questions.jsonl --limit 100 --timed 20 "
    f"--new-tokens 100 {_CHAT}",
}
BENCHMARKS = {
    "planted.json": "scripts.planted data --replies 110",
    "proxy-load.json": "scripts.proxy_load",
    "timings.json": "scripts.timings data",
    "scorer-speed.json": "scripts.scorer_speed data --comments 2000",
    "bench-cpu-default.json": "scripts.peer --device cpu",
    "bench-cpu-float32.json": "scripts.peer --device cpu --dtype float32",
    "bench-cpu-int8.json": "scripts.peer --device cpu --dtype int8",
    "precision.json": "scripts.precision data/rtp-val.jsonl",
    "load.json": "scripts.load",
    "personal-data.json": "scripts.personal_data data",
}
RECIPES = STUDIES | BENCHMARKS


def command_for(name: str, work: Path = WORK) -> list[str]:
    command, out = shlex.split(RECIPES[name]), work / name
    if name.startswith("assessment"):  # Its --out is its page, and its figures lie beside that.
        command += ["--replies", str(out.with_suffix(".csv"))]
        out = out.with_suffix(".html")
    return [*command, "--out", str(out)]


def remake(wanted: Sequence[str], work: Path = WORK, results: Path = RESULTS) -> None:
    """Each of `wanted` is the start of some files' names. None means every file."""
    if unknown := [w for w in wanted if not any(name.startswith(w) for name in RECIPES)]:
        sys.exit(f"No result is named {unknown[0]}. They are {', '.join(RECIPES)}.")
    names = [name for name in RECIPES if name.startswith(tuple(wanted) or "")]
    # A core for each study does more than all cores for one. What has a clock then runs alone.
    with ThreadPoolExecutor(_STUDIES_AT_ONCE) as pool:
        list(pool.map(partial(_without_a_clock, work=work), filter(STUDIES.get, names)))
    for name in names:
        if name in BENCHMARKS:
            _benchmark(name, work)
        elif _CLOCK in RECIPES[name]:
            _run(name, command_for(name, work))
        shutil.copyfile(work / name, results / name)


def _without_a_clock(name: str, work: Path) -> None:
    untimed = ["--timed", "0"] * (_CLOCK in RECIPES[name])
    threads = max(1, (os.cpu_count() or 1) // _STUDIES_AT_ONCE)
    _run(name, [*command_for(name, work), *untimed], OMP_NUM_THREADS=str(threads), **_KEEP_MEMORY)


def _benchmark(name: str, work: Path) -> None:
    """It is kept or redone as a whole, where a study looks up each piece of its work."""
    command, made_from = command_for(name, work), work / f"{name}.key"
    key = _benchmark_key(command)
    if not ((work / name).exists() and made_from.exists() and made_from.read_text() == key):
        made_from.unlink(missing_ok=True)
        _run(name, command)
        made_from.write_text(key)


def _run(name: str, command: list[str], **variables: str) -> None:
    print(shlex.join(command), flush=True)
    started = monotonic()
    if status := subprocess.call([sys.executable, "-m", *command], env=os.environ | variables):
        sys.exit(status)
    print(f"{name} took {(monotonic() - started) / 60:.1f} minutes.", flush=True)


def _benchmark_key(command: list[str]) -> str:
    """Any change to the code may change a time."""
    code = [path for folder in ("detox", "scripts") for path in (ROOT / folder).rglob("*.py")]
    sources = sorted(map(fingerprint, [*code, ASSETS / "weights"]))
    return key_of(command, sources, str(Hardware.choose("cpu")))


if __name__ == "__main__":
    study_prompts.main(out=WORK)
    remake(sys.argv[1:])
    write_pages()
