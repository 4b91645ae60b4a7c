"""`rookie` plays itself in RocketSim, and Warp repeats each action from the same state. The tests use this too."""

from collections import defaultdict

import numpy as np

from scrimmage.league.players import read_player
from scrimmage.policies.actors import NetworkActor
from scrimmage.policies.snapshots import rebuild
from scrimmage.rocket_league.game.setups import setup_of_start
from scrimmage.rocket_league.game.state import ArenaState
from scrimmage.rocket_league.parts.starts import basic, drills
from scrimmage.rocket_league.physics.columns import BALL_COLUMNS, COUNTS, MEASURED_COLUMNS
from scrimmage.rocket_league.physics.geometry import length
from scrimmage.rocket_league.physics.mesh import OPEN_CORNER, OPEN_FIELD
from scrimmage.rocket_league.physics.mutators import HITBOXES, Physics
from scrimmage.rocket_league.physics.rocketsim_simulator import RocketSimSimulator
from scrimmage.rocket_league.physics.setups import CAR
from scrimmage.rocket_league.physics.warp_simulator import WarpSimulator
from scrimmage.rocket_league.players.adapter import ViewAdapter
from scrimmage.rocket_league.players.guests import finder_for
from scrimmage.rocket_league.players.saved_views import required_view

TICKS = 12  # of rookie's actions
STARTS = (basic.jittered_kickoff, basic.random, drills.attack, drills.aerial, drills.wall)
MOTION = ("position", "velocity", "angular_velocity")


class Rookies:
    """`rookie` drives all cars of a simulator. Each car draws a hitbox, and a goal leads to a new start."""

    def __init__(self, simulator, seed, physics=Physics(), hitboxes=HITBOXES):  # noqa: B008
        self.simulator = simulator
        self._physics = physics
        self._hitboxes = [HITBOXES.index(name) for name in hitboxes]
        self._rng = np.random.default_rng(seed)
        arenas, slots = simulator.cars.shape[:2]
        bot = read_player("rookie")
        view = required_view("rookie", bot)
        self._actor = NetworkActor(rebuild(*bot.networks.values()), deterministic=False)
        self._state = ArenaState(arenas, slots // 2)
        self._adapter = ViewAdapter(view, self._state, finder_for(view))
        self._is_new = np.ones(arenas, bool)

    def restart(self):
        """Set a new start in each arena that needs one, and return those arenas."""
        rows = np.flatnonzero(
            self._is_new | (np.abs(self.simulator.world[:, 1]) > 5125 + 91.25 * self._physics.ball_size)
        )
        size = len(self._state.team) // 2
        for row in rows:
            start = basic.Start.kickoff(size, size, self._rng)
            STARTS[self._rng.integers(len(STARTS))](start, self._rng)
            start.hitbox[:] = self._rng.choice(self._hitboxes, 2 * size)
            self.simulator.set(row, setup_of_start(start, self._physics), self._rng)
        self._state.controls[rows] = 0
        self._is_new[:] = False
        return rows

    def controls(self):
        """The controls of the next action, [arenas, slots, TICKS, 8], with one tick of delay."""
        state = self._state
        state.world[:] = self.simulator.world
        state.cars[:] = self.simulator.cars
        everyone = state.present > 0
        actions, _, _ = self._actor.act(self._adapter.observe(everyone, self._is_new, None), {}, self._rng)
        chosen = self._adapter.controls(actions, everyone).reshape(*everyone.shape, TICKS, 8)
        controls = np.concatenate([state.controls[:, :, None], chosen[:, :, :-1]], axis=2)
        state.controls[:] = chosen[:, :, -1]
        return controls


class Twins:
    """Plays RocketSim's arenas in both simulators, and keeps Warp's errors by the kind of situation."""

    def __init__(self, arenas, team_size):
        self.judge = RocketSimSimulator(arenas, team_size)
        self.warp = WarpSimulator(arenas, team_size)
        self.errors = defaultdict(list)  # rows of the errors in position, velocity and spin
        self.agreements = defaultdict(list)  # for each car and action: whether these came out the same

    def set(self, row):
        """Call this when RocketSim's arena has been set to a new start."""
        self.warp.set(row, self.judge.get(row), np.random.default_rng(0))

    def play(self, controls):
        """One action, [arenas, slots, ticks, 8], from RocketSim's state."""
        judge, warp = self.judge, self.warp
        arena_structs, body_structs, car_structs = warp.structs()
        arenas, slots, ticks, _ = controls.shape
        one = np.ones(arenas, int)
        self._copy_over()
        before, our_counts = state_of(judge), warp.cars[..., COUNTS].copy()
        hits_world = np.zeros((arenas, slots), bool)
        ball_hits_mesh = np.zeros(arenas, bool)
        for tick in range(ticks):
            if tick == ticks - 1:
                hidden = car_structs.copy(), arena_structs.copy()
            warp.advance(controls[:, :, tick : tick + 1], one)
            hits_world |= car_structs["world_normal"].any(axis=2)
            ball_hits_mesh |= body_structs["touches_mesh"][:, -2]
        ours = state_of(warp)
        ours.cars[..., COUNTS] -= our_counts

        # RocketSim hides what its wheels will do next. Warp works that out by playing the last tick again with it.
        judge.advance(controls, one * (ticks - 1))
        car_structs[:], arena_structs[:] = hidden
        self._copy_over()
        for simulator in (judge, warp):
            simulator.advance(controls[:, :, -1:], one)
        theirs = state_of(judge)
        theirs.cars[..., COUNTS] -= before.cars[..., COUNTS]
        self._compare_balls(before, ours, theirs, ball_hits_mesh)
        self._compare_cars(before, ours, theirs, hits_world)

    def _copy_over(self):
        """Copy into Warp all of the state that RocketSim exposes."""
        warp = self.warp
        arena_structs, body_structs, car_structs = warp.structs()
        setups = [self.judge.get(row) for row in range(len(warp.world))]
        cars = np.stack([setup.cars for setup in setups])
        arena_structs["pad_timers"] = [setup.pad_timers for setup in setups]
        for index, name in enumerate(MOTION):
            body_structs[name][:, -2] = [setup.ball[index] for setup in setups]
        for name in CAR.names:
            structs = car_structs if name in car_structs.dtype.names else body_structs[:, :-2]
            structs[name] = cars[name]

    def _compare_balls(self, before, ours, theirs, hits_mesh):
        bounces = np.abs(theirs.ball_velocity[:, 2] - before.ball_velocity[:, 2]) > 100
        situations = {
            "the ball at a touch": theirs.touches.any(axis=1),
            "the ball on a ramp, a back wall or a post": hits_mesh,
            "the ball by a wall": is_by_a_wall(theirs.ball_position),
            "the ball on the floor": bounces | (theirs.ball_position[:, 2] < 100),
            "the ball in the air": True,
        }
        self._note(situations, (ours.world - theirs.world)[:, :BALL_COLUMNS].reshape(-1, 3, 3), True)

    def _compare_cars(self, before, ours, theirs, hits_world):
        is_there = (before.respawn_timer == 0) & (theirs.respawn_timer == 0)  # a respawn's place is drawn
        distances = length(theirs.position[:, :, None] - theirs.position[:, None])
        distances[(distances == 0) | ~is_there[:, None]] = np.inf
        bumps = theirs.bumps + theirs.demolitions > 0
        by_a_wall = is_by_a_wall(theirs.position)
        situations = {
            "a car at a bump or a demolition": bumps | (bumps[:, None] & (distances < 250)).any(axis=2),
            "a car at a touch": theirs.touches > 0,
            "a car by another car": distances.min(axis=2) < 170,
            "a car whose body hits the arena by a wall": hits_world & by_a_wall,
            "a car whose body hits the floor": hits_world,
            "a car that drives on or by a wall": (theirs.on_ground > 0) & by_a_wall,
            "a car that flies by a wall": by_a_wall,
            "a car that drives in the open": theirs.on_ground > 0,
            "a car that flies in the open": True,
        }
        gaps = np.stack([getattr(ours, name) - getattr(theirs, name) for name in MOTION], axis=2)
        self._note(situations, gaps, is_there)
        for name, columns in (("boost, flags and timers", slice(15, MEASURED_COLUMNS)), ("events", COUNTS)):
            self.agreements[name] += (np.abs(ours.cars - theirs.cars)[is_there, columns] < 1e-3).all(axis=1).tolist()

    def _note(self, situations, gaps, counts):
        """Each body is in the first situation that fits it."""
        is_left = np.ones(gaps.shape[:-2], bool) & counts
        for name, fits in situations.items():
            self.errors[name] += length(gaps[is_left & fits]).tolist()
            is_left &= np.logical_not(fits)

    def take_in(self, other):
        for own, others in ((self.errors, other.errors), (self.agreements, other.agreements)):
            for name, rows in others.items():
                own[name] += rows


def state_of(simulator):
    arenas, slots, _ = simulator.cars.shape
    state = ArenaState(arenas, slots // 2)
    state.world[:] = simulator.world
    state.cars[:] = simulator.cars
    return state


def is_by_a_wall(position):
    x, y, z = np.moveaxis(np.abs(position) + 100, -1, 0)
    return (x > OPEN_FIELD[0]) | (y > OPEN_FIELD[1]) | (z > OPEN_FIELD[2]) | (x + y > OPEN_CORNER)


def repeat_rookies(arenas, team_size, actions, seed, **options):
    twins = Twins(arenas, team_size)
    rookies = Rookies(twins.judge, seed, **options)
    for _ in range(actions):
        for row in rookies.restart():
            twins.set(row)
        twins.play(rookies.controls())
    return twins
