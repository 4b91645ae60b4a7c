"""How the keys of [game.rocket_league] are merged, staged and stored."""

from scrimmage.games.built_in import TABLE, TableKeys

_ORIGINALS = ("env", "observation", "actions", "rewards.*", "endings.*")

KEYS = TableKeys(
    parts=(
        *("observation", "actions", "shared_info", "columns.*", "endings.*", "statistics.*"),
        *(f"originals.{key}" for key in _ORIGINALS),
    ),
    weighted=("rewards", "starts"),
    files=("starts.*.file",),
    replaced_whole=("rewards", "starts", "columns", "endings", "statistics", "originals"),
    ordered=("rewards", "starts", "columns"),
    staged_values=("teams", "tick_skip", "action_delay", "*_seconds", "hitboxes", "mutators", "mutators.*"),
    staged_tables=("rewards", "starts", "endings", "statistics"),
    kept_by_a_run=("simulator",),
    only_for_check=("originals",),
    unused_beside_it={
        **dict.fromkeys(("kwargs", "team", "winner", "max_seats"), "remove it"),
        "masks": f"set {TABLE}.mask_actions",
    },
    padded_observations=("default_obs", "foresight"),
)
