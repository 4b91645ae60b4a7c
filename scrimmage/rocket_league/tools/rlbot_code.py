"""The code that goes into an RLBot folder, and the packages that it needs."""

import json
import logging
import sys
from dataclasses import replace
from importlib import metadata
from itertools import product
from pathlib import Path

from scrimmage.core.state import State
from scrimmage.rocket_league.physics.rocketsim_library import REQUIREMENT as ROCKETSIM
from scrimmage.rocket_league.players.view import View
from scrimmage.rocket_league.runtime.modules import PACKAGE, files_of_a_bot
from scrimmage.usercode.sources import imported_names, is_installed

log = logging.getLogger(__name__)

Files = dict[str, bytes]  # contents, by relative path

_ARRAY_API = "array-api-compat>=1.12"
_RLBOT = "rlbot>=2.0.0b56,<3"  # an older one can lose its place in the stream of packets
_OF_EVERY_BOT = {"scrimmage", "array_api_compat", "numpy", "rlgym", "RocketSim", "onnxruntime", "rlbot"}


def scrimmage_code() -> Files:
    """The part of Scrimmage that a bot needs. Its packages are empty, so that importing them pulls in nothing more."""
    code = {file.relative_to(PACKAGE.parent).as_posix(): file.read_bytes() for file in files_of_a_bot()}
    packages = {folder.as_posix() for path in code for folder in Path(path).parents[:-1]}
    return {f"{package}/__init__.py": b"" for package in packages} | code


def users_code(view: View) -> tuple[View, Files]:
    """The view with its parts named by their files in code/, and the files that those parts need.

    A part whose files clash with others gets a folder of its own, where its imports look first.
    """
    references = {}
    folders: dict[str, Files] = {"": {}}
    for reference, kept in view.code.items():
        files = _files_in(kept)
        # code/ itself comes first in sys.path, so a random.py there would hide Python's own.
        hides_a_package = any(is_installed(_top_name(path)) or _top_name(path) in _OF_EVERY_BOT for path in files)
        fitting = [name for name, others in folders.items() if _fit(files, others) and (name or not hides_a_package)]
        folder = fitting[0] if fitting else f"parts-{len(folders) + 1}/"
        folders.setdefault(folder, {}).update(files)
        references[reference] = f"{folder}{kept['entry']}:{reference.rpartition(':')[2]}"
    moved: State = {
        key: spec._replace(function=references.get(spec.function, spec.function)) for key, spec in view.parts.items()
    }
    code = {folder + path: data for folder, files in folders.items() for path, data in files.items()}
    return replace(view, code={}, **moved), code


def _files_in(kept: State) -> Files:
    return {path: text.encode(errors="surrogateescape") for path, text in kept["files"].items()}


def _top_name(path: str) -> str:
    return path.partition("/")[0].removesuffix(".py")


def _fit(files: Files, others: Files) -> bool:
    """Whether two sets of files can share a folder, on Windows too, where capitals make no difference."""
    for (path, data), (other, other_data) in product(files.items(), others.items()):
        module, other_module = (each.lower().removesuffix(".py") + "/" for each in (path, other))
        # utils.py and utils/names.py clash as well.
        has_one_name = module.startswith(other_module) or other_module.startswith(module)
        if has_one_name and (path, data) != (other, other_data):
            return False
    return True


def requirements(view: View) -> list[str]:
    """The lines of requirements.txt: what every bot needs, and what the user's parts import, as installed here."""
    lines = [_ARRAY_API, "onnxruntime", f"rlgym[rl-sim]=={metadata.version('rlgym')}", ROCKETSIM, _RLBOT]
    own_code = [each for kept in view.code.values() for each in _files_in(kept).items()]
    own_modules = {_top_name(path) for path, _ in own_code if not is_installed(_top_name(path))}
    by_module = [spec.function for spec in view.parts.values() if not (spec.is_ready or spec.function in view.code)]
    named = {reference.partition(":")[0].partition(".")[0] for reference in by_module}
    named |= {name.partition(".")[0] for _, text in own_code for level, name in imported_names(text) if not level}
    imported = named - own_modules - _OF_EVERY_BOT - sys.stdlib_module_names
    packages = metadata.packages_distributions() if imported else {}
    for module in sorted(imported):
        if module not in packages:
            log.warning("Your parts import %s, which is in no installed package. If the bot needs it, add it.", module)
        for package in sorted(set(packages.get(module, ()))):
            lines.append(_requirement(metadata.distribution(package)))
    return list(dict.fromkeys(lines))


def _requirement(package: metadata.Distribution) -> str:
    """The line that pins a package: by its version, or by its commit if it was installed from git."""
    origin = json.loads(package.read_text("direct_url.json") or "{}")
    if vcs := origin.get("vcs_info"):
        return f"{package.name} @ {vcs['vcs']}+{origin['url']}@{vcs['commit_id']}"
    return f"{package.name}=={package.version.partition('+')[0]}"
