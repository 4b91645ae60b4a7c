"""Users' code that minds where its tensors are."""

import torch
from torch import nn

from examples.own_learner import VanillaPolicyGradient


class Hoarder(VanillaPolicyGradient):
    """It keeps tensors on both devices, some only from its first update on, and draws on the network's."""

    def __init__(self, network):
        super().__init__(network)
        self.kept = {"mean_obs": torch.zeros(3, device=network.device), "mean_action": torch.zeros(1)}

    def learn(self, batch):
        kept = self.kept
        kept["mean_obs"] = 0.9 * kept["mean_obs"] + 0.1 * batch.obs.mean(0)
        kept["mean_action"] = 0.9 * kept["mean_action"] + batch.action.float().mean(0).cpu()
        kept["last_obs"] = batch.obs[:2] + 0.5 * kept.get("last_obs", 0)
        batch.obs = batch.obs + 0.01 * (torch.randn_like(batch.obs) + kept["mean_obs"] + kept["last_obs"][0])
        return super().learn(batch)

    def state_dict(self):
        return {"optimizer": super().state_dict(), "kept": self.kept}

    def load_state_dict(self, state):
        super().load_state_dict(state["optimizer"])
        self.kept = state["kept"]


class Diarist(Hoarder):
    """From its first update on, it also keeps rewards on the CPU."""

    def learn(self, batch):
        self.kept["rewards"] = torch.cat([self.kept.get("rewards", torch.zeros(0)), batch.reward[:2].cpu()])
        return super().learn(batch)


class Convolution(nn.Module):
    """Few weights, and many products."""

    def __init__(self, space, outputs):
        super().__init__()
        self.filters = nn.Conv1d(1, 16, 9)
        self.last = nn.Linear(16, outputs)

    def forward(self, obs):
        return self.last(self.filters(obs.repeat(1, 100)[:, None]).mean(2))
