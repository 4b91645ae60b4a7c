"""A learner of your own: the plain policy gradient, with the critic as its baseline."""

import torch


class VanillaPolicyGradient:
    def __init__(self, network, lr=0.01, gamma=0.9):
        self.network, self.gamma = network, gamma
        self.optimizer = torch.optim.Adam(network.parameters(), lr)

    def learn(self, batch):
        advantage = batch.advantages(self.gamma, gae_lambda=0.95)
        log_prob, entropy, value = self.network.evaluate(batch.obs, batch.mask, batch.action)
        target = value.detach() + advantage
        loss = (-log_prob * advantage + 0.5 * (value - target) ** 2).mean()
        self.optimizer.zero_grad()
        loss.backward()
        self.optimizer.step()
        return {"loss": loss, "entropy": entropy.mean()}

    def state_dict(self):
        return self.optimizer.state_dict()

    def load_state_dict(self, state):
        self.optimizer.load_state_dict(state)
