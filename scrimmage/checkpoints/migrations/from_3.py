"""From format 3 to format 4, which adds the state of vector games."""

from scrimmage.core.state import State


def migrate_config(config: State) -> State:
    """Before format 4, the hidden layers read an image's pixels themselves."""
    policy = config.get("policy", {})
    if not isinstance(policy, dict) or "image_body" in policy:
        return config
    return config | {"policy": policy | {"image_body": "none"}}
