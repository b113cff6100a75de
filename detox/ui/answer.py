"""An assessment as markup: for the Compare and Your prompts tabs, and as a page of its own."""

from markupsafe import Markup

from detox.studies.assess.answer import DEFAULT_PRICE, Answer
from detox.studies.assess.figure import threshold_figure
from detox.studies.assess.options import OPTIONS
from detox.studies.assess.results import Assessment
from detox.ui.rendering import TEMPLATES, render, static


def answer_markup(assessment: Assessment, price: float = DEFAULT_PRICE, place: int = 0) -> Markup:
    """`place` tells it from the others, where a tab has several."""
    answer = Answer(assessment, price)
    figure = threshold_figure(answer)
    chart = Markup(figure.inline_svg(440, 360))  # Vega escapes the text that it draws.
    return Markup(render("answer.html", "answer", answer, figure, chart, OPTIONS, place))


def answer_page(assessment: Assessment, price: float = DEFAULT_PRICE) -> str:
    return TEMPLATES.get_template("answer_page.html").render(
        model=assessment.note["model"],
        answer=answer_markup(assessment, price),
        styles=Markup(static("tokens.css", "page.css", "stage.css", "figures.css")),
        script=Markup(static("price.js")),
    )
