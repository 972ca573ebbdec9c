"""The Jinja environment of the HTML report and the mail."""

from functools import cache

from jinja2 import Environment, PackageLoader, StrictUndefined, select_autoescape
from markupsafe import Markup, escape

from aucgap.reports import format as fmt


def prose(text: str) -> Markup:
    """Escaped text, with what stands in backticks set as code."""
    return Markup().join(
        Markup("<code>{}</code>").format(part) if place % 2 else escape(part)
        for place, part in enumerate(fmt.split_code(fmt.printable(text)))
    )


@cache
def environment() -> Environment:
    """Templates named *.html are escaped. All see format.py as `fmt`, and the `prose` filter."""
    jinja = Environment(
        loader=PackageLoader("aucgap.reports"),
        autoescape=select_autoescape(["html"]),
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    jinja.globals["fmt"] = fmt
    jinja.filters["prose"] = prose
    return jinja


def render_template(name: str, /, **values: object) -> str:
    return environment().get_template(name).render(values)
