"""A scenario of VMAS (`pip install vmas`) as a vector env. Its agents are seats that share one policy."""

import torch
import vmas
from gymnasium import spaces
from gymnasium.vector import AutoresetMode, VectorEnv


class Vmas(VectorEnv):
    def __init__(self, scenario, num_envs, device="cpu", **options):
        self.vmas = vmas.make_env(scenario, num_envs, device, terminated_truncated=True, **options)
        self.num_envs = num_envs
        self.teams = [0] * self.vmas.n_agents
        self.metadata = {"autoreset_mode": AutoresetMode.SAME_STEP}
        actions = self.vmas.action_space[0]
        self.single_action_space = spaces.Box(actions.low, actions.high)
        self.single_observation_space = spaces.Box(-torch.inf, torch.inf, self.vmas.observation_space[0].shape)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return torch.stack(self.vmas.reset(seed), dim=1), {}

    def step(self, actions):
        # All of VMAS's envs in a process share one generator, which an evaluation's env would disturb.
        self.vmas.seed(int(self.np_random.integers(2**31)))
        last_obs, rewards, terminated, truncated, _ = self.vmas.step(list(actions.unbind(dim=1)))
        obs = last_obs
        if ended := (terminated | truncated).nonzero().flatten().tolist():
            for game in ended:
                self.vmas.reset_at(game, return_observations=False)
            (obs,) = self.vmas.get_from_scenario(True, get_rewards=False, get_infos=False, get_dones=False)
        info = {"final_obs": torch.stack(last_obs, dim=1)}
        return torch.stack(obs, dim=1), torch.stack(rewards, dim=1), terminated, truncated, info
