"""The user's signing secret, trusted code and runs' former places, in SCRIMMAGE_HOME or their data folder."""

import hashlib
import hmac
import logging
import os
import secrets
from contextlib import suppress
from functools import cache
from pathlib import Path

from filelock import FileLock
from platformdirs import user_data_path

from scrimmage.checkpoints.durable import write_atomically

log = logging.getLogger(__name__)


def sign(text: str) -> str:
    """A signature that only this user on this machine can make."""
    return hmac.new(_secret(_folder()), text.encode(errors="surrogateescape"), "sha256").hexdigest()


def remember(kind: str, key: str, value: str = "") -> None:
    """Store a small fact. If that fails, it is only asked for again."""
    if recall(kind, key) != value:
        with suppress(OSError):
            _file(kind, key).parent.mkdir(parents=True, exist_ok=True)
            write_atomically(_file(kind, key), os.fsencode(value))


def recall(kind: str, key: str) -> str | None:
    """What `remember` stored, or None."""
    try:
        return os.fsdecode(_file(kind, key).read_bytes())
    except OSError:
        return None


def _file(kind: str, key: str) -> Path:
    name = hashlib.sha256(key.encode(errors="replace")).hexdigest()  # a key may come from a stranger's file
    return _folder() / kind / name[:32]


def _folder() -> Path:
    return Path(os.environ.get("SCRIMMAGE_HOME") or user_data_path("scrimmage", appauthor=False))


@cache
def _secret(folder: Path) -> bytes:
    file = folder / "secret"
    try:
        if not file.exists():
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            with FileLock(folder / "secret.lock"):
                if not file.exists():
                    write_atomically(file, secrets.token_hex().encode())
        with suppress(OSError):  # the folder may be read-only
            file.chmod(0o600)
        return file.read_bytes()
    except OSError as error:
        log.warning(
            "%s cannot be written (%s), so later commands will need --trust even for your own runs. "
            "Set SCRIMMAGE_HOME to a folder of yours.",
            folder,
            error.strerror,
        )
        return secrets.token_bytes()
