import sys

import pytest

from detox.cli import main


@pytest.fixture
def run_detox(monkeypatch, capsys):
    """Runs the command in this process, and gives its status, stdout and stderr."""

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["detox", *map(str, arguments)])
        with pytest.raises(SystemExit) as ended:
            main()
        return ended.value.code or 0, *capsys.readouterr()

    return run
