"""dev.py's installing, with a pip that only takes notes."""

import os
import site
import sys
from pathlib import Path

import pytest

import dev
from scrimmage.core.nvidia import Card

CUDA_BUILD = "torch==2.13.0+cu130"


@pytest.fixture
def installs(tmp_path, monkeypatch):
    """The commands that pip is given."""
    given = []
    monkeypatch.setattr(dev, "VENV", tmp_path)
    monkeypatch.setattr(dev, "PYTHON", tmp_path / "python")
    monkeypatch.setattr(dev, "pip", lambda *arguments: given.append(arguments) or True)
    for program in ("python", "pip"):
        (tmp_path / program).touch()
    return given


def test_a_card_gets_the_cuda_build_first_and_once(installs, monkeypatch):
    monkeypatch.setattr(dev, "find_card", lambda: Card("RTX 3060", 581, 8.6))
    dev.install("")
    dev.install("")
    assert [CUDA_BUILD in arguments for arguments in installs] == [True, False]


def test_a_card_that_comes_later_gets_it_too(installs, monkeypatch):
    for card in (None, Card("RTX 3060", 581, 8.6)):
        monkeypatch.setattr(dev, "find_card", lambda card=card: card)
        dev.install("")
    assert [CUDA_BUILD in arguments for arguments in installs] == [False, True]


def test_if_the_cuda_build_cannot_be_had_the_rest_is_installed(installs, monkeypatch, capsys):
    monkeypatch.setattr(dev, "find_card", lambda: Card("RTX 3060", 581, 8.6))
    monkeypatch.setattr(dev, "pip", lambda *arguments: installs.append(arguments) or CUDA_BUILD not in arguments)
    dev.install("")
    dev.install("")
    assert [CUDA_BUILD in arguments for arguments in installs] == [True, False, True]
    assert "Going on without it" in capsys.readouterr().out


@pytest.mark.windows
def test_python_finds_a_checkout_with_an_accent(installs, tmp_path, monkeypatch):
    checkout = tmp_path / "José's Á"
    packages = tmp_path / "Lib" / "site-packages"
    packages.mkdir(parents=True)
    (packages / "_editable_impl_scrimmage.pth").write_bytes(str(checkout).encode())  # as pip leaves it
    monkeypatch.setattr(dev, "ROOT", checkout)
    monkeypatch.setattr(sys, "path", list(sys.path))
    dev.spell_the_checkout_in_ascii()
    site.addsitedir(os.fspath(packages))
    assert str(checkout) in sys.path


@pytest.mark.parametrize(("depth", "is_inside"), [(1, True), (12, False)])
def test_on_windows_a_deep_checkout_has_its_venv_elsewhere(monkeypatch, depth, is_inside):
    monkeypatch.setattr(dev, "ON_WINDOWS", True)
    monkeypatch.setattr(dev, "ROOT", Path("C:/", *["projects"] * depth))
    assert dev.venv_folder().is_relative_to(dev.ROOT) == is_inside
