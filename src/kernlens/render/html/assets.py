"""The scripts, styles and data that go into the page, and the policy that keeps it offline."""

import base64
import gzip
import hashlib
import importlib.util
import json
import math
import re
from collections.abc import Iterable
from importlib import resources
from pathlib import Path
from typing import Any

from kernlens.errors import KernlensError
from kernlens.render.writers.terminal import printable

_STYLES = ("theme", "layout", "tables", "graphs")
_SCRIPTS = (
    *("dom", "numbers", "theme", "charts", "table", "tree", "difference-charts"),
    *("difference", "breakdown", "sites", "calls", "intensity", "flame", "source", "main"),
)
_NOT_MARKUP = str.maketrans({"<": "\\u003c", ">": "\\u003e", "&": "\\u0026"})
_EVERY_CHART_TYPE = re.compile(r"\.register\(\[((?:[\w$]+\(\),){20,}[\w$]+\(\))\]\)")
# The module that holds the waterfall's code is followed by the one that gets registered.
_WATERFALL = re.compile(r'moduleType:"trace",name:"waterfall",[^;]+;var ([\w$]+)=')


def styles() -> str:
    return "\n".join(_own(f"styles/{name}.css") for name in _STYLES)


def script() -> str:
    return "\n".join(_own(f"scripts/{name}.js") for name in _SCRIPTS)


def plotly() -> str:
    """Return the installed package's plotly.js, without the time that importing it takes."""
    spec = importlib.util.find_spec("plotly")
    path = spec and spec.origin and Path(spec.origin).parent / "package_data" / "plotly.min.js"
    if not path or not path.is_file():
        raise KernlensError("The report draws with plotly.js. Run `pip install plotly`.")
    return path.read_text(encoding="utf-8")


def trimmed(bundle: str) -> str:
    """Make plotly.js set up only scatter, which is built in, and waterfall.

    The other chart types, maps and WebGL among them, are over half of its start-up time. A bundle
    that is laid out in another way is left whole.
    """
    types, waterfall = _EVERY_CHART_TYPE.search(bundle), _WATERFALL.search(bundle)
    if not (types and waterfall and f"{waterfall[1]}()" in types[1].split(",")):
        return bundle
    return f"{bundle[: types.start(1)]}{waterfall[1]}(){bundle[types.end(1) :]}"


def packed(source: str) -> str:
    """Compress a script to under half its size. charts.js unpacks it after the first paint."""
    return base64.b64encode(gzip.compress(source.encode(), 6, mtime=0)).decode()


def policy(scripts: Iterable[str]) -> str:
    """Forbid every request, and every script but these. Plotly sets styles inline."""
    digests = (base64.b64encode(hashlib.sha256(s.encode()).digest()).decode() for s in scripts)
    allowed = " ".join(f"'sha256-{digest}'" for digest in digests)
    return (
        f"default-src 'none'; script-src {allowed}; style-src 'unsafe-inline'; img-src data:; "
        "base-uri 'none'; form-action 'none'"
    )


def embedded_json(data: Any) -> str:
    """Return JSON that cannot end or confuse the script element around it."""
    return json.dumps(_showable(data), separators=(",", ":")).translate(_NOT_MARKUP)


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
