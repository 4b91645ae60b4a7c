"""Makes the player `rookie` from the last of its training runs: `bench pack_rookie RUN --earlier-steps N`."""

import argparse
import shutil
from dataclasses import replace
from pathlib import Path

from scrimmage.checkpoints import rookie
from scrimmage.checkpoints.format import write_checkpoint
from scrimmage.checkpoints.store import find_checkpoint


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", type=Path)
    parser.add_argument("--earlier-steps", type=int, default=0, help="the steps of all legs before this one")
    options = parser.parse_args()

    checkpoint = find_checkpoint(options.run)
    policy = checkpoint.read("policy")
    # Keys that point into the run's folder are dropped.
    manifest = replace(
        checkpoint.manifest,
        steps=options.earlier_steps + checkpoint.manifest.steps,
        config=checkpoint.manifest.config | {"warm_start": None},
        parent=None,
        origin=None,
        pending_steps=0,
        metrics={},
        metrics_position=[],
        snapshots=[],
        files={},
    )
    shutil.rmtree(rookie.FOLDER, ignore_errors=True)
    write_checkpoint(rookie.FOLDER, manifest, {"policy": policy})
    print(f"{rookie.FOLDER} has {manifest.steps:,} steps.")


if __name__ == "__main__":
    main()
