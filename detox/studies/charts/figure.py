"""A figure: its words, its table and the chart that draws them, for the page or for a file."""

import json
import textwrap
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal

import altair as alt
import pandas as pd
import vl_convert

from detox.studies.charts.style import CONFIG, Colour
from detox.tables.writing import as_text

Format = Literal["png", "svg", "csv"]
MEDIA_TYPES: dict[Format, str] = {"png": "image/png", "svg": "image/svg+xml", "csv": "text/csv"}

TABLE = "table"
_FILE_WIDTH, _FILE_HEIGHT = 720, 380
_CAPTION_CHARACTERS = 120


@dataclass(frozen=True)
class Layout:
    """A chart that names its data but holds none, so that Altair's slow work is done once."""

    chart: alt.LayerChart

    @cached_property
    def spec(self) -> dict[str, Any]:
        return self.chart.to_dict(validate=False) | {"config": CONFIG}

    @cached_property
    def themed_spec(self) -> dict[str, Any]:
        return json.loads(_themed(json.dumps(self.spec)))


def _themed(text: str) -> str:
    """With each colour as the CSS variable that follows the page's theme."""
    for colour in Colour:
        text = text.replace(colour, f"var({colour.variable})")
    return text


@dataclass(frozen=True)
class Figure:
    """`finding` is what it shows, and `reading` how to read it. `held` has fixed settings."""

    number: int | None  # in the report, if it is there
    name: str  # of its files
    title: str
    reading: str
    source: str
    model: str
    table: pd.DataFrame
    layout: Layout
    # What the layout needs besides the table: datasets and values by name, and columns for style.
    overlays: dict[str, list[dict[str, Any]]] = field(default_factory=dict)
    parameters: dict[str, Any] = field(default_factory=dict)
    styling: dict[str, Any] = field(default_factory=dict)
    held: dict[str, Any] = field(default_factory=dict)
    finding: str = ""
    part: str = ""  # Such as "a", where the report's figure has several.

    def chart(self) -> alt.LayerChart:
        """The chart by itself, words included, for a notebook or a document."""
        return alt.LayerChart.from_dict(self._standalone_spec())

    def page_json(self) -> str:
        """Vega-Lite that fills its container and takes its colours from the page."""
        spec = {
            **self.layout.themed_spec,
            **self._data(),
            "description": self.title,
            "width": "container",
            "height": "container",
            "autosize": {"type": "fit", "contains": "padding"},
            # A canvas cannot read CSS variables.
            "usermeta": {"embedOptions": {"renderer": "svg", "actions": False}},
        }
        # Gradio's Vega-Lite is older than Altair's, and would warn of it at every redraw.
        del spec["$schema"]
        return json.dumps(spec, separators=(",", ":"))

    def inline_svg(self, width: int, height: int) -> str:
        """The bare chart in the page's colours, for where no script runs."""
        size = {
            "width": width,
            "height": height,
            "autosize": {"type": "fit", "contains": "padding"},
        }
        return _themed(vl_convert.vegalite_to_svg({**self.layout.spec, **self._data(), **size}))

    def file_name(self, kind: Format) -> str:
        return f"figure-{self.number}-{self.name}.{kind}" if self.number else f"{self.name}.{kind}"

    def file(self, kind: Format) -> bytes:
        if kind == "csv":
            table = self.table.assign(**self.held, model=as_text(self.model))
            return table.to_csv(index=False, float_format="%.6g").encode()
        if kind == "svg":
            return vl_convert.vegalite_to_svg(self._standalone_spec()).encode()
        return vl_convert.vegalite_to_png(self._standalone_spec(), scale=2)

    def _standalone_spec(self) -> dict[str, Any]:
        caption = [
            line
            for text in (self.finding, self.reading, self.source)
            for line in textwrap.wrap(text, _CAPTION_CHARACTERS)
        ]
        return {
            **self.layout.spec,
            **self._data(),
            "title": {"text": self.title, "subtitle": caption},
            "width": _FILE_WIDTH,
            "height": _FILE_HEIGHT,
            "padding": 20,
        }

    def _data(self) -> dict[str, Any]:
        rows = self.table.assign(**self.styling).to_json(orient="records", double_precision=5)
        return {
            "datasets": {TABLE: json.loads(rows), **self.overlays},
            "params": [{"name": name, "value": value} for name, value in self.parameters.items()],
        }
