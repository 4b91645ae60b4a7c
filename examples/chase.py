"""A vector env in torch, whose step can be a CUDA graph: a puck earns more the nearer it is to its target."""

import torch
from gymnasium import spaces
from gymnasium.vector import AutoresetMode, VectorEnv


class Chase(VectorEnv):
    single_observation_space = spaces.Box(-torch.inf, torch.inf, (4,))
    single_action_space = spaces.Box(-1, 1, (2,))
    is_capturable = True

    def __init__(self, num_envs=1024, device="cpu"):
        self.num_envs = num_envs
        self.metadata = {"autoreset_mode": AutoresetMode.SAME_STEP}
        self.offset = torch.zeros(num_envs, 2, device=device)  # from the target
        self.velocity = torch.zeros(num_envs, 2, device=device)
        self.ticks = torch.zeros(num_envs, dtype=torch.int64, device=device)

    def reset(self, *, seed=None, options=None):
        self.restart(torch.ones_like(self.ticks, dtype=torch.bool))
        return self.observe(), {}

    def step(self, actions):
        self.velocity += 0.1 * actions
        self.offset += 0.1 * self.velocity
        self.ticks += 1
        distance = self.offset.norm(dim=1)
        terminated = distance > 2
        truncated = self.ticks >= 100
        info = {"final_obs": self.observe(), "metrics": {"last_distance": distance}}
        self.restart(terminated | truncated)
        return self.observe(), 1 - distance / 2, terminated, truncated, info

    def observe(self):
        return torch.cat([self.offset, self.velocity], dim=1)

    def restart(self, where):
        self.offset.copy_(torch.where(where[:, None], 2 * torch.rand_like(self.offset) - 1, self.offset))
        self.velocity.masked_fill_(where[:, None], 0)
        self.ticks.masked_fill_(where, 0)

    def state_dict(self):
        return {"offset": self.offset, "velocity": self.velocity, "ticks": self.ticks}

    def load_state_dict(self, state):
        for name, tensor in self.state_dict().items():
            tensor.copy_(state[name])
