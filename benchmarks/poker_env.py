"""OpenSpiel's poker games behind PettingZoo's turn-based methods."""

import random

import numpy as np
import pyspiel


class Poker:
    possible_agents = ("player_0", "player_1")

    def __init__(self, name):
        self.game = pyspiel.load_game(name)

    def observation_space(self, agent):
        return "real", self.game.information_state_tensor_size()

    def action_space(self, agent):
        return "discrete", self.game.num_distinct_actions()

    def agent_iter(self):
        while self.agents:
            yield self.agent_selection

    def reset(self, seed):
        self.state = self.game.new_initial_state()
        self.dealer = random.Random(seed)
        self.agents = list(self.possible_agents)
        self._deal()

    def step(self, action):
        if action is None:
            self.agents.pop(0)
        else:
            self.state.apply_action(int(action))
        self._deal()

    def last(self):
        player, is_over = self.possible_agents.index(self.agent_selection), self.state.is_terminal()
        obs = np.array(self.state.information_state_tensor(player), np.float32)
        mask = [1] * self.game.num_distinct_actions() if is_over else self.state.legal_actions_mask()
        return obs, self.state.player_return(player) if is_over else 0.0, is_over, False, {"action_mask": mask}

    def _deal(self):
        while self.state.is_chance_node():
            self.state.apply_action(self.dealer.choice(self.state.legal_actions()))  # every card is equally likely
        if self.agents:
            self.agent_selection = self.agents[0 if self.state.is_terminal() else self.state.current_player()]


def winner(env):
    chips = env.state.player_return(0)
    return None if chips == 0 else int(chips < 0)
