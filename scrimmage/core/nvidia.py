"""Finds an NVIDIA card without torch, and says which build of torch suits it.

dev.py imports this before anything is installed, so it uses only the standard library, and loads on an old Python.
"""

from __future__ import annotations

import shutil
import subprocess
from typing import NamedTuple

TORCH_VERSION = "2.13.0"  # as in constraints.txt

# The CUDA 13 build needs a newer driver and card than the CUDA 12.6 build, which in turn lacks the RTX 50 series.
_DRIVER_FOR_CUDA_13 = 580
_DRIVER_FOR_CUDA_12 = 528
_OLDEST_CARD_OF_CUDA_13 = 7.5
_OLDEST_CARD_OF_CUDA_12 = 5.0
_NEWEST_CARD_OF_CUDA_12 = 9.0


class Card(NamedTuple):
    """A card as its driver describes it."""

    name: str
    driver: int  # the major version
    capability: float  # its generation, in CUDA's numbers

    @property
    def cuda_build(self) -> str:
        """torch's name for the build that runs on it."""
        can_run_13 = self.capability >= _OLDEST_CARD_OF_CUDA_13 and self.driver >= _DRIVER_FOR_CUDA_13
        return "cu130" if can_run_13 or self.capability > _NEWEST_CARD_OF_CUDA_12 else "cu126"

    @property
    def is_too_old(self) -> bool:
        """Whether no build of torch supports this card."""
        return self.capability < _OLDEST_CARD_OF_CUDA_12

    @property
    def needs_newer_driver(self) -> bool:
        return self.driver < (_DRIVER_FOR_CUDA_13 if self.cuda_build == "cu130" else _DRIVER_FOR_CUDA_12)

    @property
    def why_it_cannot_run_warp(self) -> str:
        """The cause and any fix, or nothing if the built-in game can play on this card. Warp needs CUDA 13."""
        if self.capability < _OLDEST_CARD_OF_CUDA_13:
            return "the card is too old"
        if self.driver < _DRIVER_FOR_CUDA_13:
            return f"its driver, {self.driver}, is too old. Update it to {_DRIVER_FOR_CUDA_13} or newer, for --game gpu"
        return ""

    @property
    def pip_arguments(self) -> list[str]:
        """The pip arguments that install torch for this card. The suffix makes pip replace a CPU build."""
        index = f"https://download.pytorch.org/whl/{self.cuda_build}"
        return ["install", f"torch=={TORCH_VERSION}+{self.cuda_build}", "--index-url", index]


def find_card() -> Card | None:
    """The first card that nvidia-smi lists. None if there is no driver, or it does not answer."""
    program = shutil.which("nvidia-smi")
    if program is None:
        return None
    question = [program, "--query-gpu=name,driver_version,compute_cap", "--format=csv,noheader"]
    try:
        answer = subprocess.check_output(question, stdin=subprocess.DEVNULL, stderr=subprocess.DEVNULL, timeout=20)
        name, driver, capability = answer.decode(errors="replace").splitlines()[0].rsplit(",", 2)
        return Card(name, int(driver.partition(".")[0]), float(capability))
    except (OSError, subprocess.SubprocessError, IndexError, ValueError):
        return None
