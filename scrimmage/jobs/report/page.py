"""Fills an HTML template with data. The templates' scripts show that data as text, never as markup."""

import json
import re
from pathlib import Path

from scrimmage.checkpoints.durable import rewrite
from scrimmage.core.errors import UserError
from scrimmage.core.state import State

TEMPLATES = Path(__file__).parents[2] / "templates"


def check_target(out: Path) -> None:
    """Refuse an output path that is not an HTML file. Call it before the slow work."""
    if out.is_dir() or out.suffix.lower() not in (".html", ".htm"):
        raise UserError(f"--out {out} should name a file that ends in .html.")


def write_page(template: Path, data: State, out: Path, library: str = "") -> None:
    """Write `render_page` as one file."""
    out.parent.mkdir(parents=True, exist_ok=True)
    rewrite(out, render_page(template, data, library).encode())


def render_page(template: Path, data: State, library: str = "") -> str:
    """The template with the style, the script of its name, a `library` and `data` inside."""
    data_json = json.dumps(data, separators=(",", ":"), allow_nan=False)
    fillings = {
        "style": _read(TEMPLATES / "page.css"),
        "script": _read(template.with_suffix(".js")),
        "library": library,
        "data": data_json.replace("<", "\\u003c"),  # so that no name in the data can close the <script> tag
    }
    # In one pass, so that no inserted text is searched for placeholders.
    return re.sub(r"/\* (style|script|library|data) \*/", lambda match: fillings[match[1]], _read(template))


def _read(file: Path) -> str:
    """Its text, in which each `/* include NAME */` is replaced by the file of that name beside it."""
    return re.sub(r"/\* include (\S+) \*/", lambda match: _read(file.with_name(match[1])), file.read_text("utf-8"))
