"""The template, with what it needs to write the parts of the page that are plain text."""

import re
from collections.abc import Container

from jinja2 import Environment, PackageLoader, StrictUndefined, Template
from markupsafe import Markup, escape

from kernlens import units as numbers
from kernlens.analysis.summary import ProfileSummary
from kernlens.model.costs import Basis
from kernlens.render import document
from kernlens.render.html import devices, opening
from kernlens.render.views import compare, simulated, tune
from kernlens.render.views.warnings import warnings_of
from kernlens.render.writers.terminal import printable

_CODE_OR_ID = re.compile(r"`([^`]+)`|\b([0-9a-f]{10})\b")


def template(ids: Container[str]) -> Template:
    """`ids` are those that the page can open; in a sentence they become buttons."""
    environment = Environment(
        loader=PackageLoader(__package__),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: printable(value) if type(value) is str else value,
    )
    environment.filters["prose"] = lambda text: _prose(text, ids)
    environment.globals |= {
        "opening": opening,
        "tune": tune,
        "compare": compare,
        "devices": devices,
        "document": document,
        "events": _events,
        "isinstance": isinstance,
        "numbers": numbers,
        "warnings_of": warnings_of,
    }
    return environment.get_template("page.html")


def _events(summary: ProfileSummary) -> document.Table | None:
    """Return a simulated profile's totals, with their rates and meanings."""
    if summary.metric.basis is not Basis.SIMULATED:
        return None
    return next(block for block in simulated.blocks(summary) if isinstance(block, document.Table))


def _prose(text: str, ids: Container[str]) -> Markup:
    first, *rest = _CODE_OR_ID.split(printable(text).replace(" -> ", " → "))
    parts = [escape(first)]
    for code, site, after in zip(rest[::3], rest[1::3], rest[2::3], strict=True):
        if code:
            parts.append(Markup("<code>{}</code>").format(code))
        elif site in ids:
            parts.append(Markup('<button class="id" data-site="{0}">{0}</button>').format(site))
        else:
            parts.append(escape(site))
        parts.append(escape(after))
    return Markup("").join(parts)
