"""From format 3 to format 4, which adds the state of vector games."""

from copy import deepcopy

from scrimmage.core.schema import lookup
from scrimmage.core.state import State

# The tables inside [policy] and [learner], with format 3's defaults.
_INNER_TABLES: dict[tuple[str, str], State] = {
    ("policy", "attention"): {"width": 64, "heads": 4, "layers": 1},
    ("learner", "novelty"): {
        "kind": "nsra",
        "members": 5,
        "neighbors": 10,
        "archive_size": 10_000,
        "patience": 15,
        "weight_step": 0.05,
        "ramp_generations": 750,
    },
}


def migrate_config(config: State) -> State:
    config = deepcopy(config)
    _keep_the_mlp_for_images(config)
    _spell_out_roles_tables(config)
    return config


def _keep_the_mlp_for_images(config: State) -> None:
    """Before format 4, the hidden layers read an image's pixels themselves."""
    policy = config.setdefault("policy", {})
    if isinstance(policy, dict):
        policy.setdefault("image_body", "none")


def _spell_out_roles_tables(config: State) -> None:
    """Before format 4, a role's own `attention` or `novelty` replaced the shared one. Now it is merged into it."""
    roles = config.get("roles")
    for role in roles.values() if isinstance(roles, dict) else ():
        for path, defaults in _INNER_TABLES.items():
            own = lookup(role, path)
            if isinstance(own, dict) and isinstance(lookup(config, path), dict):
                own.update(defaults | own)
