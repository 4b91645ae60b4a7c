"""A Ray cluster of several nodes on this machine, for tests and benchmarks."""

import socket
from contextlib import contextmanager


def refuse_a_real_network():
    if [name for _, name in socket.if_nameindex()] != ["lo"]:
        raise SystemExit("Ray contacts outside addresses. Run this through .ci/isolated.")


@contextmanager
def cluster_of(*cpus):
    """A head with no CPUs, and a node for each of `cpus`."""
    refuse_a_real_network()
    from ray.cluster_utils import Cluster

    cluster = Cluster(initialize_head=True, head_node_args={"num_cpus": 0, "include_dashboard": False})
    try:
        for count in cpus:
            cluster.add_node(num_cpus=count)
        yield cluster
    finally:
        cluster.shutdown()
