"""Makes three.min.js, of the parts of three.js that the viewer names: `python tools/bundle_three.py`. It needs npm.

Run it after you use a new `THREE.` name in the templates, or change a version here.
"""

import re
import shutil
import subprocess
import tempfile
from pathlib import Path

THREE = "three@0.188.0"
ESBUILD = "esbuild@0.28.2"
TEMPLATES = Path(__file__).resolve().parents[1] / "scrimmage/rocket_league/tools/templates"
BUNDLE = TEMPLATES / "three.min.js"


def names_in_use():
    scripts = [file.read_text("utf-8") for file in TEMPLATES.glob("*.js") if file != BUNDLE]
    return sorted({name for script in scripts for name in re.findall(r"\bTHREE\.(\w+)", script)})


def main():
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "package.json").write_text("{}")
        (folder / "entry.js").write_text(f"export {{ {', '.join(names_in_use())} }} from 'three';")
        subprocess.run([shutil.which("npm"), "install", "--ignore-scripts", THREE, ESBUILD], cwd=folder, check=True)
        options = ["--bundle", "--minify", "--global-name=THREE", "--legal-comments=none", "--outfile=out.js"]
        subprocess.run([shutil.which("npx"), "esbuild", "entry.js", *options], cwd=folder, check=True)
        licence = (folder / "node_modules/three/LICENSE").read_text("utf-8")
        code = (folder / "out.js").read_text("utf-8")
    BUNDLE.write_text(f"/*! Parts of {THREE}, https://threejs.org\n\n{licence}*/\n{code}", "utf-8", newline="\n")


if __name__ == "__main__":
    main()
