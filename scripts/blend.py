"""`python -m scripts.blend EARLIER LATER OUT` averages two passes of a fair scorer's training.

The average keeps most of what the later pass taught, and most of what it made the scorer forget.
"""

import json
import shlex
import shutil
import sys
from pathlib import Path

import typer
from safetensors.torch import load_file, save_file

from detox.models.hardware import Hardware
from detox.scorers.loading import load_scorer
from detox.training.calibration import shift_for
from detox.training.corpora import Corpora
from detox.training.fair import false_alarm_budgets

_WEIGHTS, _NOTE = "adapter_model.safetensors", "provenance.json"
_HEADS = ("classifier.out_proj.bias", "classifier.bias")  # RoBERTa's, and BERT's.


def main(earlier: Path, later: Path, out: Path, data: Path = Path("data")) -> None:
    shutil.copytree(later, out)
    first, second = (load_file(folder / _WEIGHTS) for folder in (earlier, later))
    weights = {name: first[name].float().lerp(w.float(), 0.5).to(w) for name, w in second.items()}
    save_file(weights, out / _WEIGHTS)
    shift = shift_for(load_scorer(str(out), Hardware.choose()), false_alarm_budgets(Corpora(data)))
    [bias] = (w for name, w in weights.items() if name.endswith(_HEADS))
    bias[0] += shift
    save_file(weights, out / _WEIGHTS)
    notes = [json.loads((folder / _NOTE).read_text()) for folder in (earlier, later)]
    note = {name: notes[1][name] for name in ("version", "hardware", "base", "loss", "rank")}
    command = shlex.join(["python", "-m", "scripts.blend", *sys.argv[1:]])
    note |= {"command": command, "shift": shift, "average_of": notes}
    (out / _NOTE).write_text(json.dumps(note, indent=2) + "\n")


if __name__ == "__main__":
    typer.run(main)
