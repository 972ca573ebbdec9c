"""The HTML report and the list of nights: single files that need no network and no script."""

from collections.abc import Sequence

from aucgap.checker.result import Night, Result
from aucgap.reports.templating import render_template


def render(result: Result) -> str:
    return render_template("report.html", result=result)


def render_index(nights: Sequence[tuple[Night, str]]) -> str:
    """The nights with their headlines, newest first, each linking to its dated folder."""
    return render_template("index.html", nights=sorted(nights, key=lambda night: night[0].date))
