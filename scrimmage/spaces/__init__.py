"""The path by which an exported bot's `bot.py` imports the spaces. They are defined in core/spaces.py."""

from scrimmage.core.spaces import ActionSpace, GameSpec, ObsSpace, Part, RoleSpec

__all__ = ["ActionSpace", "GameSpec", "ObsSpace", "Part", "RoleSpec"]
