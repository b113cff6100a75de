"""HTML from the macros in `templates`, with every value escaped."""

from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined

TEMPLATES = Environment(
    loader=FileSystemLoader(Path(__file__).parent / "templates"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)


def render(template_name: str, macro: str, *arguments: object) -> str:
    return str(getattr(TEMPLATES.get_template(template_name).module, macro)(*arguments))
