"""Writes a bot out, as ONNX or for RLBot."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from scrimmage.checkpoints.durable import write_atomically
from scrimmage.checkpoints.store import find_checkpoint
from scrimmage.config.layers import combine
from scrimmage.core.errors import UserError
from scrimmage.policies.network import Network
from scrimmage.porting.onnx_file import to_onnx
from scrimmage.porting.rlbot_folder import rlbot_files
from scrimmage.training.starting import stored_layer


def export_onnx(network: Network, out: Path, *, with_mask: bool) -> None:
    if out.is_dir() or out.suffix.lower() != ".onnx":
        raise UserError(f"--out {out} should name a file that ends in .onnx. For an RLBot folder, add --rlbot.")
    data = to_onnx(network, with_mask=with_mask or network.role.masked)
    out.parent.mkdir(parents=True, exist_ok=True)
    write_atomically(out, data)


def export_rlbot(network: Network, bot: Path, out: Path, overrides: Mapping[str, Any], *, sample: bool) -> None:
    """An earlier export is brought up to date, but for the files that users edit."""
    is_an_export = (out / "settings.json").is_file() and (out / "policy.onnx").is_file()
    if out.exists() and not is_an_export and (out.is_file() or any(out.iterdir())):
        raise UserError(f"{out} holds other files. Give --out a new folder.")
    checkpoint = find_checkpoint(bot, "policy")
    config = combine([stored_layer(checkpoint)], overrides)
    for name, data in rlbot_files(
        network, config, checkpoint.manifest.steps, out.resolve().name, sample=sample
    ).items():
        if name not in ("bot.py", "bot.toml", "requirements.txt") or not (out / name).exists():
            (out / name).parent.mkdir(parents=True, exist_ok=True)
            write_atomically(out / name, data)
