"""The fixed list of Scrimmage's modules that are copied into an exported bot.

They import no other module of Scrimmage, and neither torch nor Warp.
"""

from pathlib import Path

PACKAGE = Path(__file__).parents[2]

_MODULES = {
    "core": ("columns", "errors", "notices", "spaces", "state"),
    "games": ("adapters/rlgym_sim", "generators", "masks", "native_spaces", "own_parts"),
    "rocket_league": ("__init__", "arrays"),  # the first is for the user's own parts
    "rocket_league/game": ("events", "memory", "saving", "setups", "state"),
    "rocket_league/parts": ("**/*",),
    "rocket_league/physics": (
        "car_order",
        "columns",
        "geometry",
        "hitboxes",
        "mutators",
        "packing",
        "prediction",
        "rocketsim_*",
        "setups",
        "simulator",
    ),
    "rocket_league/players": ("adapter", "kickoff", "necto", "view"),
    "rocket_league/rlgym": ("bridge", "env", "from_rlgym", "game_states", "mirrored_parser", "parts", "stock"),
    "rocket_league/runtime": ("absent_cars", "driver", "jumps", "rlbot_*"),
    "usercode": ("code", "importing", "renaming", "script_modules", "search_path", "sources"),
}


def files_of_a_bot() -> list[Path]:
    return [
        file for folder, names in _MODULES.items() for name in names for file in PACKAGE.glob(f"{folder}/{name}.py")
    ]
