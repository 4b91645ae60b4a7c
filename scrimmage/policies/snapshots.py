"""Networks from their snapshots."""

from scrimmage.core.spaces import RoleSpec
from scrimmage.core.state import State
from scrimmage.devices.settings import torch_defaults
from scrimmage.policies.config import Genome, PolicyConfig
from scrimmage.policies.genes import GeneNetwork
from scrimmage.policies.module_code import using_text
from scrimmage.policies.network import Network, is_critics


def rebuild(snapshot: State) -> Network:
    """The network that a snapshot was taken of, on the CPU, built by the code that it had then."""
    role = RoleSpec.from_json(snapshot["role"])
    config = PolicyConfig.model_validate(snapshot["config"])
    genome = snapshot.get("genome")
    with torch_defaults(), using_text(config.module, snapshot.get("code")):
        network = GeneNetwork(role, config, Genome(*genome)) if genome else Network(role, config)
        if not any(map(is_critics, snapshot["weights"])):
            network.drop_critic()
        network.restore(snapshot)
    return network


def without_critic(snapshot: State) -> State:
    """A snapshot that can only act."""
    weights = {name: array for name, array in snapshot["weights"].items() if not is_critics(name)}
    return snapshot | {"weights": weights}
