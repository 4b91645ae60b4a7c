"""Puts data into a page. The pages' scripts make only text of it."""

import json
from pathlib import Path

from scrimmage.checkpoints.durable import write_atomically
from scrimmage.core.errors import UserError
from scrimmage.core.state import State

_TEMPLATES = Path(__file__).parents[2] / "templates"


def check_target(out: Path) -> None:
    if out.is_dir() or out.suffix.lower() not in (".html", ".htm"):
        raise UserError(f"--out {out} should name a file that ends in .html.")


def write_page(name: str, data: State, out: Path) -> None:
    page, style, script = (
        (_TEMPLATES / file).read_text("utf-8") for file in (f"{name}.html", "page.css", f"{name}.js")
    )
    text = json.dumps(data, separators=(",", ":"), allow_nan=False).replace("<", "\\u003c")
    page = page.replace("/* style */", style).replace("/* script */", script).replace("/* data */", text)
    out.parent.mkdir(parents=True, exist_ok=True)
    write_atomically(out, page.encode())
