"""Small vector envs with known answers. Each runs on numpy (device=None) or on torch, in either autoreset mode.

In a config: factory = "tests.vector_games:Match", with the class's arguments in game.kwargs.
"""

import numpy as np
from array_api_compat import array_namespace
from gymnasium import spaces
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space

PRIME = 2**31 - 1


class ToyVectorEnv(VectorEnv):
    """The common part. All state is written in place, and the random numbers are part of it, so every device agrees.

    `plant` is a list of [step, game, where, value]: at that step since the env's last reset, counted from 1, the
    game's first seat gets the value. `where` is "obs" (its first entry) or "reward"; "mask" leaves no legal action.
    The value may be a text, such as "nan". With a step of -1, it comes at every step.
    At the step `raises_at`, the env raises. Without `saves` it has no state_dict.
    """

    seat_axis = ()

    def __init__(self, num_envs=8, device=None, same_step=False, saves=True, capturable=True, plant=(), raises_at=None):
        self.num_envs = num_envs
        self.metadata = {"autoreset_mode": AutoresetMode.SAME_STEP if same_step else AutoresetMode.NEXT_STEP}
        self.observation_space = batch_space(self.single_observation_space, num_envs)
        self.action_space = batch_space(self.single_action_space, num_envs)
        self.is_capturable = capturable and device is not None and raises_at is None
        if not saves:
            self.state_dict = self.load_state_dict = None
        if device is None:
            self.xp, self.device = array_namespace(np.zeros(0)), "cpu"
        else:
            import torch

            self.xp, self.device = array_namespace(torch.zeros(0)), device
        self.same_step, self.plant, self.raises_at = same_step, plant, raises_at
        self.games = self.arange(num_envs)
        self.state = {name: self.zeros() for name in ("random", "tick", "clock", "was_over", *self.state_names)}

    def reset(self, *, seed=None, options=None):
        seeds = np.random.default_rng(seed).integers(1, PRIME, self.num_envs)
        self.state["random"][...] = self.xp.asarray(seeds, device=self.device)
        self.state["clock"][...] = 0
        self.state["was_over"][...] = 0
        self._begin(self.games >= 0)
        return self.observe(), self.info()

    def step(self, actions):
        xp, state = self.xp, self.state
        state["clock"] += 1
        if self.raises_at is not None and int(state["clock"][0]) == self.raises_at:
            raise RuntimeError("the toy broke")
        state["tick"] += 1
        reward, terminated, truncated, results = self.play(actions)
        if self.same_step:
            results["final_obs"] = self.observe()
            self._begin(terminated | truncated)
        else:
            was_over = state["was_over"] > 0
            self._begin(was_over)
            reward = xp.where(self.by_seat(was_over), 0.0, reward)
            terminated, truncated = terminated & ~was_over, truncated & ~was_over
            state["was_over"][...] = terminated | truncated
        obs, info = self.observe(), self.info() | results
        for step, game, where, value in self.plant:
            is_struck = (self.games == game) & ((state["clock"] == step) | (step == -1))
            first_seats = {"obs": obs, "reward": reward, "mask": info.get("action_mask")}[where]
            first_seats = first_seats[:, 0] if self.seat_axis else first_seats
            if where == "mask":
                first_seats &= ~is_struck[:, None]
            else:
                target = first_seats[:, 0] if where == "obs" else first_seats
                target[...] = xp.where(is_struck, float(value), target)
        return obs, reward, terminated, truncated, info

    def state_dict(self):
        return self.state

    def load_state_dict(self, state):
        for name, values in state.items():
            self.state[name][...] = values

    def info(self):
        return {}

    def _begin(self, where):
        self.set("tick", where, 0)
        self.begin(where)

    def set(self, name, where, values):
        self.state[name][...] = self.xp.where(where, values, self.state[name])

    def draw(self, count):
        """For each game, a whole number below `count`."""
        self.state["random"][...] = self.state["random"] * 48271 % PRIME
        return self.state["random"] // 64 % count

    def zeros(self):
        return self.xp.zeros(self.num_envs, dtype=self.xp.int64, device=self.device)

    def arange(self, count):
        return self.xp.arange(count, device=self.device)

    def floats(self, values):
        return self.xp.astype(values, self.xp.float32)

    def one_hot(self, values, count):
        return self.floats(values[..., None] == self.arange(count))

    def by_seat(self, values):
        return values[:, None] if self.seat_axis else values


class Match(ToyVectorEnv):
    """One seat. It sees one of three cues, and earns 1 for naming it. So the best return is `length`, and random play
    gets a third of that. An episode is truncated after `length` steps. With `sudden_death`, a miss terminates it.
    The observation is the cue, one-hot, and the share of the episode that has passed.
    """

    single_observation_space = spaces.Box(0, 1, (4,))
    single_action_space = spaces.Discrete(3)
    state_names = ("cue", "hits")

    def __init__(self, num_envs=8, length=5, sudden_death=False, **options):
        super().__init__(num_envs, **options)
        self.length, self.sudden_death = length, sudden_death

    def begin(self, where):
        self.set("cue", where, self.draw(3))
        self.set("hits", where, 0)

    def observe(self):
        passed = self.floats(self.state["tick"])[:, None] / self.length
        return self.xp.concat([self.one_hot(self.state["cue"], 3), passed], axis=1)

    def play(self, actions):
        is_hit = actions == self.state["cue"]
        self.state["hits"] += is_hit
        self.state["cue"][...] = self.draw(3)
        terminated = ~is_hit & self.sudden_death
        truncated = (self.state["tick"] >= self.length) & ~terminated
        return self.floats(is_hit), terminated, truncated, {"metrics": {"hits": self.floats(self.state["hits"])}}


class Aim(ToyVectorEnv):
    """One seat, with a continuous action. It sees a target from -1 to 1, and earns 1 less its distance from that."""

    single_observation_space = spaces.Box(-1, 1, (1,))
    single_action_space = spaces.Box(-1, 1, (1,))
    state_names = ("target",)

    def __init__(self, num_envs=8, length=5, **options):
        super().__init__(num_envs, **options)
        self.length = length

    def begin(self, where):
        self.set("target", where, self.draw(129))

    def observe(self):
        return self.floats(self.state["target"])[:, None] / 64 - 1

    def play(self, actions):
        reward = 1 - abs(actions - self.observe())[:, 0]
        self.state["target"][...] = self.draw(129)
        return reward, self.games < 0, self.state["tick"] >= self.length, {}


class Recall(ToyVectorEnv):
    """One seat. It sees one of two cues at the start only, and earns 1 for naming it at the step `length`.
    With no memory the best mean return is 0.5.
    """

    single_observation_space = spaces.Box(0, 1, (3,))
    single_action_space = spaces.Discrete(2)
    state_names = ("cue",)

    def __init__(self, num_envs=8, length=3, **options):
        super().__init__(num_envs, **options)
        self.length = length

    def begin(self, where):
        self.set("cue", where, self.draw(2))

    def observe(self):
        tick = self.state["tick"][:, None]
        cue = self.one_hot(self.state["cue"], 2) * self.floats(tick == 0)
        return self.xp.concat([cue, self.floats(tick == self.length - 1)], axis=1)

    def play(self, actions):
        is_over = self.state["tick"] >= self.length
        return self.floats(is_over & (actions == self.state["cue"])), is_over, self.games < 0, {}


class Duel(ToyVectorEnv):
    """Two teams of `team_size`. Each seat sees one of four cues, and scores by naming it. The action after the cue's is
    masked, and taking it costs 100. After `length` steps the team with more points wins: a seat earns 0.1 for a point,
    and 1 or -1 for the result. With `empty_seats`, half of the episodes have one seat a team, and the others' numbers
    are NaN. With `critic_obs`, that column holds the lead of the seat's team.
    """

    single_observation_space = spaces.Box(0, 1, (5,))
    single_action_space = spaces.Discrete(4)
    state_names = ("cue", "lead", "is_small")

    def __init__(self, num_envs=8, team_size=1, length=4, empty_seats=False, critic_obs=False, **options):
        super().__init__(num_envs, **options)
        self.teams = (0,) * team_size + (1,) * team_size
        self.seat_axis = (2 * team_size,)
        self.length, self.empty_seats, self.critic_obs = length, empty_seats, critic_obs
        self.seats = self.arange(2 * team_size)
        self.signs = 1 - 2 * (self.seats // team_size)
        self.is_reserve = self.seats % team_size > 0

    def cues(self):
        return (self.state["cue"][:, None] + self.seats) % 4

    def active(self):
        return ~((self.state["is_small"] > 0)[:, None] & self.is_reserve)

    def begin(self, where):
        self.set("cue", where, self.draw(4))
        self.set("lead", where, 0)
        self.set("is_small", where, self.draw(2) * int(self.empty_seats))

    def observe(self):
        passed = self.floats(self.state["tick"][:, None] + 0 * self.seats) / self.length
        obs = self.xp.concat([self.one_hot(self.cues(), 4), passed[..., None]], axis=-1)
        return self.xp.where(self.active()[..., None], obs, np.nan)

    def info(self):
        info = {"action_mask": ((self.cues() + 1) % 4)[..., None] != self.arange(4)}
        if self.empty_seats:
            info["active"] = self.active()
        if self.critic_obs:
            info["rollout_columns"] = {"critic_obs": self.floats(self.state["lead"][:, None] * self.signs)[..., None]}
        return info

    def play(self, actions):
        xp, state, active = self.xp, self.state, self.active()
        is_hit = (actions == self.cues()) & active
        is_illegal = actions == (self.cues() + 1) % 4
        state["lead"] += (is_hit * self.signs).sum(1)
        state["cue"][...] = self.draw(4)
        is_over = state["tick"] >= self.length
        result = xp.sign(state["lead"]) * is_over
        reward = 0.1 * self.floats(is_hit) - 100 * self.floats(is_illegal) + self.floats(result[:, None] * self.signs)
        winner = xp.where(result == 0, -1, (1 - result) // 2)
        results = {"winner": winner, "metrics": {"margin": self.floats(abs(state["lead"]))}}
        if self.same_step and self.critic_obs:
            results["final_info"] = {"rollout_columns": self.info()["rollout_columns"]}
        return xp.where(active, reward, np.nan), is_over, self.games < 0, results
