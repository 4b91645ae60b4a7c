"""Writes a bot out, as ONNX or for RLBot."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from scrimmage.checkpoints.durable import write_atomically
from scrimmage.checkpoints.format import Checkpoint
from scrimmage.core.errors import UserError
from scrimmage.policies.network import Network
from scrimmage.porting.onnx_file import to_onnx
from scrimmage.porting.rlbot_folder import rlbot_files
from scrimmage.training.saved_config import SavedConfig

_USER_EDITED_FILES = ("bot.py", "bot.toml", "requirements.txt")


def export_onnx(network: Network, out: Path, *, with_mask: bool) -> None:
    """Write a policy as one ONNX file. It takes an action mask if its game had one, or if `with_mask` is set."""
    if out.is_dir() or out.suffix.lower() != ".onnx":
        raise UserError(f"--out {out} should name a file that ends in .onnx. For an RLBot folder, add --rlbot.")
    data = to_onnx(network, with_mask=with_mask or network.role.masked)
    out.parent.mkdir(parents=True, exist_ok=True)
    write_atomically(out, data)


def export_rlbot(
    network: Network, checkpoint: Checkpoint, out: Path, overrides: Mapping[str, Any], *, sample: bool
) -> None:
    """Write a folder that RLBot can run. The game is that of the checkpoint that `network` came from.

    An earlier export in `out` is brought up to date, except for the files that users edit.
    """
    if not _can_export_to(out):
        raise UserError(f"{out} holds other files. Give --out a new folder.")
    if network.state_columns and (out / "bot.py").is_file() and b"state_size" not in (out / "bot.py").read_bytes():
        raise UserError(f"This bot has memory, and {out / 'bot.py'} cannot keep it. Delete that, or give a new --out.")
    config = SavedConfig.of_checkpoint(checkpoint).with_its_game(overrides)
    bot_name = out.resolve().name
    files = rlbot_files(network, config, checkpoint.manifest.steps, bot_name, sample=sample)
    for name, data in files.items():
        path = out / name
        if name in _USER_EDITED_FILES and path.exists():
            continue
        path.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(path, data)


def _can_export_to(out: Path) -> bool:
    """Whether `out` is new, an empty folder, or an earlier export."""
    if not out.exists():
        return True
    if out.is_file():
        return False
    is_earlier_export = (out / "settings.json").is_file() and (out / "policy.onnx").is_file()
    return is_earlier_export or not any(out.iterdir())
