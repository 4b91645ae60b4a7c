"""From RLBot v5's packets to RLGym's `GameState`, as the bot's training would have shown the same moment."""

from typing import Any

import numpy as np

from scrimmage.rocket_league.physics.columns import CONTROLS
from scrimmage.rocket_league.physics.geometry import BALL_RADIUS, GRAVITY, PADS, length, pad_positions, recharge_seconds
from scrimmage.rocket_league.physics.hitboxes import SIZES
from scrimmage.rocket_league.physics.mutators import Physics
from scrimmage.rocket_league.physics.rocketsim_library import load_rocketsim
from scrimmage.rocket_league.physics.rocketsim_states import car_records, has_body_on_floor
from scrimmage.rocket_league.physics.setups import Setup, car_fields
from scrimmage.rocket_league.rlgym.game_states import new_car, new_game_state

_MOST_TICKS_MISSED = 8
_SAME_PAD = 100  # maps differ a little in where a pad is
_ON_GROUND = 0  # of RLBot's AirState
_JUMPING = 1


class PacketReader:
    """Turns packets into `GameState`s.

    A packet leaves out some of what an observation shows, such as the handbrake's level and the wheels' contact.
    So each car is also played in RocketSim, from where the last packet had it and with the inputs that it was given.
    The values that the next packet does have then replace the simulated ones.
    """

    def __init__(self, field_info: Any) -> None:
        self._sim = load_rocketsim()
        self._arena = Physics().new_arena()
        self._cars: dict[int, tuple[Any, int]] = {}  # RocketSim's car and its hitbox, by player id
        self._states: dict[int, Any] = {}
        self._touches: dict[int, int] = {}  # since the last `game_state`
        self._touched_at: dict[int, float | None] = {}
        self._packet: Any = None
        self._pads = _our_pads(field_info)

    def follow(self, packet: Any) -> None:
        """Call it with every packet."""
        frame = packet.match_info.frame_num
        elapsed = 0 if self._packet is None else frame - self._packet.match_info.frame_num
        self._packet = packet
        self._seat(packet.players)
        for player in packet.players:
            inputs = {name: getattr(player.last_input, name) for name in CONTROLS}
            self._cars[player.player_id][0].set_controls(self._sim.CarControls(**inputs))
        self._arena.step(min(max(elapsed, 0), _MOST_TICKS_MISSED))

        self._ball = self._sim.BallState()
        if packet.balls:
            self._set_body(self._ball, packet.balls[0].physics)
        self._arena.ball.set_state(self._ball)
        for player in packet.players:
            self._correct(player)
            self._count_touch(player)

    def kick_off(self) -> None:
        """Clear the simulated state, since a kickoff resets the cars."""
        for car, _ in self._cars.values():
            car.set_state(self._sim.CarState())
        self._packet = None
        self._touches.clear()

    def game_state(self) -> Any:
        """The `GameState` of the last packet. Its agents are RLBot's player ids, blue's first."""
        packet = self._packet
        # RLBot counts the seconds since a pad was taken, and RLGym those until it is back.
        pad_timers = np.zeros(PADS, np.float32)
        recharge = recharge_seconds()
        for pad, ours in zip(packet.boost_pads, self._pads, strict=False):
            if ours is not None and not pad.is_active:
                pad_timers[ours] = max(recharge[ours] - pad.timer, 1e-6)
        ball = np.array([vector.as_numpy() for vector in (self._ball.pos, self._ball.vel, self._ball.ang_vel)])
        teams = {player.player_id: player.team for player in sorted(packet.players, key=lambda player: player.team)}
        cars = car_records([(self._states[agent], team, self._cars[agent][1]) for agent, team in teams.items()], {})

        state = new_game_state(Setup(physics_of(packet), ball, cars, pad_timers), packet.match_info.frame_num)
        for agent, fields in zip(teams, car_fields(cars), strict=True):
            state.cars[agent] = new_car(fields, body_on_floor=has_body_on_floor(self._states[agent]))
            state.cars[agent].ball_touches = self._touches.pop(agent, 0)
        return state

    def _seat(self, players: list[Any]) -> None:
        ids = {player.player_id for player in players}
        for gone in self._cars.keys() - ids:
            self._arena.remove_car(self._cars.pop(gone)[0])
        for player in players:
            if player.player_id not in self._cars:
                hitbox = _hitbox_like(player.hitbox)
                self._cars[player.player_id] = self._arena.add_car(player.team, self._sim.CarConfig(hitbox)), hitbox

    def _correct(self, player: Any) -> None:
        car, _ = self._cars[player.player_id]
        state = car.get_state()
        self._set_body(state, player.physics)
        state.boost = player.boost
        state.is_demoed = player.demolished_timeout > 0
        state.demo_respawn_timer = max(player.demolished_timeout, 0)
        state.is_supersonic = player.is_supersonic
        state.supersonic_time = max(state.supersonic_time, 1e-6) if player.is_supersonic else 0
        state.has_jumped = player.has_jumped
        state.has_double_jumped = player.has_double_jumped
        state.has_flipped = player.has_dodged
        state.flip_time = player.dodge_elapsed
        air_state = int(player.air_state)
        state.is_jumping = air_state == _JUMPING
        is_on_its_wheels = sum(state.wheels_with_contact) >= 3
        if not state.is_jumping and is_on_its_wheels != (air_state == _ON_GROUND):  # a jump begins on the ground
            state.is_on_ground = air_state == _ON_GROUND
            state.wheels_with_contact = (state.is_on_ground,) * 4
        car.set_state(state)
        self._states[player.player_id] = state

    def _count_touch(self, player: Any) -> None:
        touched_at = player.latest_touch and player.latest_touch.game_seconds
        if touched_at and touched_at != self._touched_at.get(player.player_id):
            self._touches[player.player_id] = self._touches.get(player.player_id, 0) + 1
        self._touched_at[player.player_id] = touched_at

    def _set_body(self, body: Any, physics: Any) -> None:
        vectors = (physics.location, physics.velocity, physics.angular_velocity)
        body.pos, body.vel, body.ang_vel = (self._sim.Vec(vector.x, vector.y, vector.z) for vector in vectors)
        turn = physics.rotation
        body.rot_mat = self._sim.Angle(turn.yaw, turn.pitch, turn.roll).as_rot_mat()


def physics_of(packet: Any) -> Physics:
    """The mutators that a packet shows. A number that it leaves at 0 is the standard one."""
    gravity = -packet.match_info.world_gravity_z or GRAVITY
    diameter = getattr(packet.balls[0].shape, "diameter", 0) or 2 * BALL_RADIUS
    # The game's measures differ a little from RocketSim's, and its mutators are round numbers.
    return Physics(gravity=round(gravity / GRAVITY, 2), ball_size=round(diameter / (2 * BALL_RADIUS) * 20) / 20)


def _hitbox_like(box: Any) -> int:
    """The number of the hitbox that is nearest in size. RocketSim's are about 2.5 larger each way than the game's."""
    return int(length(SIZES - 2.5 - (box.length, box.width, box.height)).argmin()) if box.length else 0


def _our_pads(field_info: Any) -> list[int | None]:
    """For each of RLBot's pads, its place in RLGym's order. None for one that the standard field lacks."""
    pads: list[int | None] = []
    for pad in field_info.boost_pads:
        distances = length(pad_positions()[:, :2] - (pad.location.x, pad.location.y))
        pads.append(int(distances.argmin()) if distances.min() < _SAME_PAD else None)
    return pads
