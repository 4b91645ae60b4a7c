"""An RLGym env of Rocket League, in kinds that each depart from the plain one in one way."""

import random
from dataclasses import dataclass

import numpy as np
import RocketSim
from rlgym.api import RLGym
from rlgym.rocket_league import action_parsers, done_conditions, obs_builders, reward_functions, state_mutators
from rlgym.rocket_league.sim import RocketSimEngine


class Heatseeker(RocketSimEngine):
    def __init__(self):
        super().__init__()
        self._arena = RocketSim.Arena(RocketSim.GameMode.HEATSEEKER)


class Windy(RocketSimEngine):
    def step(self, actions, shared_info):
        return super().step(actions, shared_info)


class Bonus(RLGym):
    def step(self, actions):
        obs, rewards, *flags = super().step(actions)
        return obs, dict.fromkeys(rewards, 1.0), *flags


class Named(RLGym):
    def close(self):
        pass


class Forwarding:
    def __init__(self, env):
        self.env = env

    def __getattr__(self, name):
        return getattr(self.env, name)


class Negating(Forwarding):
    def step(self, actions):
        obs, *rest = self.env.step(actions)
        return {agent: -each for agent, each in obs.items()}, *rest


class Teams:
    def __init__(self, sizes):
        self.sizes = sizes

    def apply(self, state, shared_info):
        state_mutators.FixedTeamSizeMutator(*self.sizes(shared_info)).apply(state, shared_info)


class Cars(obs_builders.DefaultObs):
    def _build_obs(self, agent, state, shared_info):
        return np.array([len(state.cars)], np.float32)

    def get_obs_space(self, agent):
        return "real", 1


class Reward(reward_functions.GoalReward):
    def __init__(self, write=lambda agents, shared_info: None):
        self.write = write

    def reset(self, agents, initial_state, shared_info):
        self.write(agents, shared_info)


class EachForItself(done_conditions.TimeoutCondition):
    def __init__(self, attribute):
        super().__init__(0.3)
        self.attribute = attribute

    def is_done(self, agents, state, shared_info):
        is_late = super().is_done(agents, state, shared_info)
        return {each: is_late[each] or bool(getattr(state.cars[each], self.attribute, False)) for each in agents}


@dataclass(frozen=True, slots=True)
class Frozen:
    inner: object

    def get_obs_space(self, agent):
        return self.inner.get_obs_space(agent)

    def reset(self, *given):
        self.inner.reset(*given)

    def build_obs(self, *given):
        return self.inner.build_obs(*given)


class Noisy(obs_builders.DefaultObs):
    def _build_obs(self, *given):
        return super()._build_obs(*given) + np.random.default_rng().random()


@dataclass
class Provider:
    level: int

    def create(self, *given):
        return given[-1]

    set_state = step = create


def nobody(env, agent=None):
    return 0 if agent is None else int("blue" in agent)


def build(kind="plain", scale=1, unused=0):
    engine = {"heatseeker": Heatseeker, "windy": Windy}.get(kind, RocketSimEngine)()
    teams = {
        "growing": Teams(lambda shared: (3, 3) if 10 < shared.get("steps", 0) < 900 else (1, 1)),
        "crowd": Teams(lambda shared: (5, 1) if random.random() < 0.01 else (1, 1)),
    }.get(kind, state_mutators.FixedTeamSizeMutator(1, 1))
    columns = Reward(lambda agents, shared: shared.update(rollout_columns={each: {"x": 1} for each in agents}))
    env = {"bonus": Bonus, "named": Named}.get(kind, RLGym)(
        state_mutator=state_mutators.MutatorSequence(teams, state_mutators.KickoffMutator()),
        obs_builder=Cars() if kind in ("growing", "crowd") else obs_builders.DefaultObs(1, boost_coef=scale / 100),
        action_parser=action_parsers.RepeatAction(action_parsers.LookupTableAction(), 8),
        reward_fn={"columns": columns, "spy": Reward(lambda *_: engine.state)}.get(kind, Reward()),
        termination_cond=None if kind == "endless" else done_conditions.GoalCondition(),
        truncation_cond=EachForItself(kind),
        transition_engine=engine,
    )
    if kind == "callback":
        engine._arena.set_car_demo_callback(lambda **_: None)
    if kind == "patched":
        env.reset = lambda: RLGym.reset(env)
    if kind == "filled":
        env.shared_info["level"] = 3
    if kind == "drawn":
        env.truncation_cond = done_conditions.TimeoutCondition(random.choice([1, 2]))
    if kind == "warm":
        env.reward_fn = Reward(lambda agents, shared: shared.update(began=True))
        env.reward_fn.rng = np.random.RandomState(np.random.randint(1000))
        env.obs_builder = Frozen(env.obs_builder)
        env.shared_info_provider = Provider(1)
        env.reset()
    if kind == "provided":
        env.shared_info_provider = Provider(scale)
    if kind == "frozen":
        env.obs_builder = Frozen(env.obs_builder)
        env.reset = lambda: RLGym.reset(env)
    if kind == "noisy":
        env.obs_builder = Noisy(1)
    return {"forwarding": Forwarding, "negating": Negating}.get(kind, lambda env: env)(env)
