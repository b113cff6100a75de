"""Where the shipped weights, tables and examples are, and how files are safely replaced."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

_PACKAGE = Path(__file__).parents[1]
# A wheel holds the assets inside the package; a checkout and a Space hold them beside it.
ASSETS = _PACKAGE / "assets" if (_PACKAGE / "assets").is_dir() else _PACKAGE.parent / "assets"
SHIPPED_SWEEP = ASSETS / "results" / "sweep.parquet"
SHIPPED_COMPARISON = ASSETS / "results" / "compare.parquet"
SHIPPED_AUDIT = ASSETS / "results" / "audit.json"
SHIPPED_SCORECARD = ASSETS / "results" / "scorecard.json"
SHIPPED_ASSESSMENTS = sorted((ASSETS / "results").glob("assessment-*.json"))


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Give a path to write, which takes the place of `path` only once it is whole."""
    path = path.resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.draft")
    try:
        yield draft
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
