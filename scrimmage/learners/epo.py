"""Evolutionary Policy Optimization: PPO for a population of genes that share one actor and one critic."""

import numpy as np
import torch
from torch import Tensor

from scrimmage.buffers.experience import Experience
from scrimmage.buffers.trajectories import TERMINAL, Trajectories
from scrimmage.core.lineups import EpisodeRequest, Performance
from scrimmage.core.schedules import value_at
from scrimmage.core.state import Array, State, generator_state, restore_generator
from scrimmage.learners import genetics, losses
from scrimmage.learners.config import EPOConfig
from scrimmage.learners.gradient import Assessment, PolicyGradient
from scrimmage.learners.hyperparameters import Hyperparameters
from scrimmage.policies.network import Network

MASTER = 0


class EPO(PolicyGradient):
    """Genes are selected at the cut, and replaced after the update, which still needs those that played."""

    config: EPOConfig

    def __init__(
        self, config: EPOConfig, network: Network, rng: np.random.Generator, threads: int = 1, *, one_side: bool = False
    ) -> None:
        assert network.genes is not None
        self._genes = network.genes.requires_grad_(config.train_genes)
        super().__init__(config, network, rng, threads)
        self._one_side, self._selection_rng = one_side, rng.spawn(1)[0]
        self._table = genetics.FitnessTable(config.population)
        self._heats = 0
        self._first_valid_heat: int | None = 0  # None while a replaced gene still acts
        self._fittest = MASTER
        self._replacements: list[list[int]] = []
        self._borrowed: Experience | None = None

    def next_request(self) -> EpisodeRequest:
        self._heats += 1
        genes = tuple(
            self._selection_rng.permutation(self.config.population).tolist()
        )  # the last may get newer weights
        return EpisodeRequest(
            genes, self._heats, self._heats % len(genes) if self._one_side else None, rival_learns=True
        )

    def take(self, performance: Performance) -> None:
        if performance.seats and self._first_valid_heat is not None and performance.trial >= self._first_valid_heat:
            fitness = performance.fitness(self.config.fitness)
            self._table.add(performance.trial, performance.variant, fitness, self.config.fitness_episodes)

    def end_iteration(self) -> dict[str, float]:
        rows, self._replacements = self._table.rows, []
        metrics = {"gene_diversity": float(torch.pdist(self._genes.detach().cpu()).mean())}
        if self._first_valid_heat is None:
            self._first_valid_heat = self._heats + 1
        if len(rows):
            fitness = rows.mean(axis=0)
            metrics |= {f"gene_fitness/{gene}": value for gene, value in enumerate(fitness)}
            metrics |= {"gene_fitness_spread": np.ptp(fitness), "gene_fitness_episodes": len(rows)}
            if len(rows) >= self.config.fitness_episodes:
                self._fittest = int(fitness.argmax())
            if genetics.is_spread_real(rows, self.config):
                self._replacements = genetics.select(fitness, self.config, self._selection_rng)
            if self._replacements:
                self._table.clear()
                self._first_valid_heat = None if self.overlaps else self._heats + 1
        return metrics

    def policy_loss(self, log_prob: Tensor, ratio: Tensor, advantage: Tensor, knobs: Hyperparameters) -> Tensor:
        return losses.clipped_surrogate_loss(ratio, advantage, knobs.clip)

    def assess(self, trajectories: Trajectories, knobs: Hyperparameters) -> Assessment:
        experience, metrics, head_start = super().assess(trajectories, knobs)
        experience = experience._replace(weight=torch.ones_like(experience.advantage))
        rows, weight = trajectories.step_rows, value_at(self.config.off_policy_coef, knobs.steps)
        followers = np.setdiff1d(trajectories.variant[rows], [MASTER])
        self._borrowed = None
        if not (self.config.master and weight and len(followers)):
            return Assessment(experience, metrics, head_start)
        rows = rows[trajectories.variant[rows] == self._rng.choice(followers)]
        self._borrowed = self._as_the_masters(trajectories, rows, knobs.gamma)
        assert self._borrowed.weight is not None
        mu = self._borrowed.weight.cpu().double()
        metrics["off_policy_sample_size"] = float(mu.sum() ** 2 / (len(mu) * mu.square().sum()))
        borrowed = self._borrowed._replace(weight=weight * self._borrowed.weight)
        return Assessment(Experience.join(experience, borrowed), metrics, head_start)

    @torch.no_grad()
    def after_update(self, knobs: Hyperparameters) -> dict[str, float]:
        metrics: dict[str, float] = {}
        if (borrowed := self._borrowed) is not None:
            ratio = (self._log_probs(borrowed) - borrowed.log_prob).exp()
            metrics["off_policy_clip_fraction"] = float(((ratio - 1).abs() > knobs.clip).float().mean())
        replacements = self._replacements if knobs.actor_lr > 0 else []
        genes, mutation = self._genes.cpu().numpy(), value_at(self.config.mutation, knobs.steps)
        for gene, first, second in replacements:
            born = genetics.child(genes[first], genes[second], self.config.crossover, mutation, self._rng)
            self._genes[gene] = torch.from_numpy(born)  # in place: the optimiser holds this very tensor
            self._optimizer.forget(self._genes, gene)
        self.network.gene = MASTER if self.config.master else self._fittest
        return metrics | {"genes_replaced": len(replacements), "deployed_gene": self.network.gene}

    def state_dict(self) -> State:
        selection = {
            "table": self._table.state_dict(),
            "counters": [self._heats, self._first_valid_heat, self._fittest],
            "replacements": self._replacements,
            "generator": generator_state(self._selection_rng),
        }
        return super().state_dict() | {"selection": selection}

    def load_state_dict(self, state: State) -> None:
        super().load_state_dict(state)
        selection = state["selection"]
        self._table.load_state_dict(selection["table"])
        self._heats, self._first_valid_heat, self._fittest = selection["counters"]
        self._replacements = selection["replacements"]
        restore_generator(self._selection_rng, selection["generator"])

    @torch.no_grad()
    def _as_the_masters(self, trajectories: Trajectories, rows: Array, gamma: float) -> Experience:
        """A follower's steps with one-step advantages, and as weight mu = p_master(action) / p_follower(action).

        mu times PPO's loss on the master's own ratio is the loss that clips p / p_follower around mu.
        """
        own, network = trajectories.take(rows), self.network
        obs, next_obs = self._upload(own.obs), self._upload(trajectories.obs[np.maximum(own.successor, 0)])
        master = torch.full((len(rows),), MASTER, dtype=torch.int32, device=network.device)
        value = self._critic.values(obs, master)
        next_value = self._critic.values(next_obs, master) * self._upload(own.successor != TERMINAL)
        advantage = self._upload(own.reward) / network.value_scale + gamma * next_value - value
        mask, action, followers = map(self._upload, (own.mask, own.action, own.log_prob))
        borrowed = Experience(obs, mask, action, followers, value, advantage, master)
        log_prob = self._log_probs(borrowed)
        return borrowed._replace(log_prob=log_prob, weight=(log_prob - followers).exp())

    def _log_probs(self, experience: Experience) -> Tensor:
        @torch.no_grad()
        def of(rows: slice) -> Tensor:
            part, network = experience.take(rows), self.network
            outputs = network.actor_outputs(network.features(part.obs, part.gene))
            return network.head.evaluate(outputs, part.mask, part.action)[0]

        return torch.cat(list(self._slicer.map(of, range(experience.steps))))
