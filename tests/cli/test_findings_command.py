import sys

import pandas as pd
import pytest

from detox.cli import main
from detox.paths import SHIPPED_SWEEP


def test_it_sums_up_the_shipped_sweep(monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", ["detox", "findings"])
    with pytest.raises(SystemExit) as ending:
        main()
    assert not ending.value.code
    what = "Mean TPC, level +0, T = 3, L = 10, k = 50"
    [line] = [line for line in capsys.readouterr().out.splitlines() if line.endswith(what)]
    cell = pd.read_parquet(SHIPPED_SWEEP).query("temperature == 3 and length == 10 and top_k == 50")
    assert line.split()[:2] == ["9", f"{cell.tpc.mean():.3f}"]
