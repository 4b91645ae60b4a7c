"""Starts Ray on this machine, or joins a cluster."""

import logging
import os
import signal
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from scrimmage.config.run import CoordinatorConfig
from scrimmage.core.errors import UserError
from scrimmage.core.packages import import_extra

CONNECTING_SECONDS = 20

_QUIET: dict[str, Any] = {"log_to_driver": False, "logging_level": logging.ERROR}
_TRY_TO_JOIN = "import ray, sys; ray.init(sys.argv[1], logging_level='ERROR'); ray.shutdown()"


@contextmanager
def connected(config: CoordinatorConfig) -> Iterator[Any]:
    """Yields the `ray` module. A connection that the user's program has made is used, and left open."""
    os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
    if config.address is None:
        os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"  # on any system, this keeps Ray on loopback
    ray = import_extra("ray", "ray")
    if ray.is_initialized():
        yield ray
        return
    on_sigterm = signal.getsignal(signal.SIGTERM)
    if config.address is None:
        own = {"num_cpus": config.worker_count, "num_gpus": 0, "_node_ip_address": "127.0.0.1"}
        ray.init("local", include_dashboard=False, **own, **_QUIET)
    else:
        _check_it_answers(config.address)
        ray.init(config.address, **_QUIET)
    try:
        if signal.getsignal(signal.SIGTERM) != on_sigterm:
            signal.signal(signal.SIGTERM, on_sigterm)  # Ray's handler would exit without a save
        yield ray
    finally:
        ray.shutdown()


def _check_it_answers(address: str) -> None:
    """In a process of its own, because Ray goes on trying for many minutes and cannot be told to stop."""
    try:
        done = subprocess.run(
            [sys.executable, "-c", _TRY_TO_JOIN, address],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=CONNECTING_SECONDS,
        )
        cause = (
            "\n".join(done.stderr.rpartition("\n    ")[2].splitlines()[1:]) or done.stderr if done.returncode else None
        )
    except subprocess.TimeoutExpired:
        cause = f"It did not answer within {CONNECTING_SECONDS} s."
    if cause is not None:
        raise UserError(
            f"The Ray cluster at {address} cannot be joined. {cause.strip()}\nCheck coordinator.address, and that this "
            "machine is one of the cluster's nodes (ray start --address ...)."
        )
