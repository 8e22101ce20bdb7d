"""The scripts, styles and data that go into the page, and the policy that keeps it offline."""

import base64
import hashlib
import json
import math
from importlib import resources
from typing import Any

from kernlens.render.writers.terminal import printable

_STYLES = ("theme", "layout", "tables", "charts", "graphs")
_NOT_MARKUP = str.maketrans({"<": "\\u003c", ">": "\\u003e", "&": "\\u0026"})


def styles() -> str:
    return "\n".join(_own(f"styles/{name}.css") for name in _STYLES)


def script() -> str:
    """The scripts share one scope, and only main.js calls into the others as it loads."""
    names = (
        f"{folder}/{name}"
        for folder in ("scripts/parts", "scripts/views")
        for name in sorted(file.name for file in (resources.files(__package__) / folder).iterdir())
        if name.endswith(".js")
    )
    return "\n".join(map(_own, (*names, "scripts/main.js")))


def policy(script: str) -> str:
    """Forbid every request, and every script but this one. Bars set their sizes inline."""
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    return (
        f"default-src 'none'; script-src 'sha256-{digest}'; style-src 'unsafe-inline'; "
        "img-src data:; base-uri 'none'; form-action 'none'"
    )


def embedded_json(data: Any) -> str:
    """Return JSON that cannot end or confuse the script element around it."""
    return json.dumps(_showable(data), separators=(",", ":")).translate(_NOT_MARKUP)


def short(value: float | None) -> float | None:
    """Drop digits that no view shows."""
    return float(f"{value:.9g}") if isinstance(value, float) else value


def _showable(value: Any) -> Any:
    if isinstance(value, str):
        return printable(value)
    if isinstance(value, dict):
        return {key: _showable(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_showable, value))
    return None if isinstance(value, float) and not math.isfinite(value) else value


def _own(name: str) -> str:
    return resources.files(__package__).joinpath(name).read_text(encoding="utf-8")
