"""Learning on a cluster of several nodes, while one is removed and another added. Run it through .ci/isolated."""

import logging
import tempfile
import time
from pathlib import Path

import scrimmage
from benchmarks.common import evaluate, metrics_of
from benchmarks.ray_nodes import cluster_of


def train_through_a_swap(cluster, preset, run, overrides, removal, addition):
    done = set()

    def swap(iteration):
        for name, steps in (("remove", removal), ("add", addition)):
            if iteration.metrics["steps"] >= steps and name not in done:
                done.add(name)
                cluster.add_node(num_cpus=1) if name == "add" else cluster.remove_node(next(iter(cluster.worker_nodes)))

    began = time.monotonic()
    scrimmage.train(preset, run, overrides | {"coordinator": {"kind": "ray", "address": cluster.address}}, [swap])
    sizes = [round(line["collectors"]) for line in metrics_of(run)]
    changes = [size for size, before in zip(sizes, [None, *sizes], strict=False) if size != before]
    return f"{metrics_of(run)[-1]['steps']:,} steps, {time.monotonic() - began:.0f} s, collectors {changes}"


if __name__ == "__main__":
    logging.basicConfig(level=logging.WARNING)
    with cluster_of(1, 1) as cluster, tempfile.TemporaryDirectory() as scratch:
        run, league = Path(scratch, "rocket"), {"league.snapshot_every_steps": "100k"}
        facts = train_through_a_swap(cluster, "rocket_1v1", run, league, 300_000, 400_000)
        rates = [line["game/touch_rate"] for line in metrics_of(run) if "game/touch_rate" in line]
        print(
            f"rocket_1v1 with the league: touch rate {rates[0]:.0%} -> {sum(rates[-5:]) / 5:.0%}; {facts}", flush=True
        )
        run = Path(scratch, "cartpole")
        facts = train_through_a_swap(cluster, "cartpole_es", run, {"total_steps": "400k"}, 5_000, 10_000)
        print(f"cartpole_es: return {evaluate(run)['mean_return']:.1f}; {facts}")
