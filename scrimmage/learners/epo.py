"""Evolutionary Policy Optimization: PPO for a population of genes that share one actor and one critic."""

from collections.abc import Mapping

import numpy as np
import torch
from torch import Tensor

from scrimmage.buffers.batch import Batch
from scrimmage.buffers.rollout import OPEN, Rollout
from scrimmage.core.lineups import EpisodeRequest, Performance
from scrimmage.core.schedules import value_at
from scrimmage.core.spaces import RoleSpec
from scrimmage.core.state import State, generator_state, restore_generator
from scrimmage.devices.precision import widest_float
from scrimmage.devices.transfers import as_array, upload
from scrimmage.learners import genetics
from scrimmage.learners.accumulator import critic_metrics
from scrimmage.learners.base import Setup, plays_one_side
from scrimmage.learners.config import EPOConfig
from scrimmage.learners.hyperparameters import Hyperparameters
from scrimmage.learners.ppo import PPO
from scrimmage.learners.terms import Term
from scrimmage.learners.unrolling import unroll
from scrimmage.metrics.log import Metrics
from scrimmage.policies.config import PolicyConfig
from scrimmage.policies.genes import GeneNetwork

MASTER = 0  # the gene that also learns from the others, its followers


class EPO(PPO):
    """Genes are selected when the rollout is taken. They are replaced after the update, which needs the old ones."""

    config: EPOConfig
    network: GeneNetwork
    is_capturable = True

    def __init__(self, config: EPOConfig, network: GeneNetwork, setup: Setup) -> None:
        super().__init__(config, network, setup)
        self._plays_one_side = plays_one_side(config.fitness, config.sides, setup.game)
        self._selection_rng = self.rng.spawn(1)[0]  # the collecting thread's, while `rng` is the update's
        self._table = genetics.FitnessTable(config.population)
        self._requests = 0
        self._first_valid_request: int | None = 0  # None while a replaced gene still acts
        self._fittest = MASTER
        self._replacements: list[list[int]] = []  # each is a gene and its two new parents
        self._born_at: dict[str, int] = {}  # by replaced gene, as text for JSON: the first version that has its child

    @classmethod
    def make_network(
        cls, config: EPOConfig, role: RoleSpec, policy: PolicyConfig, seed: int, *, bf16: bool
    ) -> GeneNetwork:
        network = GeneNetwork(role, policy, config.genome, seed, bf16=bf16)
        network.genes.requires_grad_(config.train_genes)
        return network

    # The update: PPO on every gene's own steps, and for the master on one follower's too.

    def learn(self, rollout: Rollout, steps: int) -> Metrics:
        metrics = super().learn(rollout, steps)
        if metrics.get("genes_replaced"):
            self._born_at = self._born_at | {str(gene): self.network.version for gene, *_ in self._replacements}
            self.buffer.drop(self._is_from_a_replaced_gene)
        return metrics

    def _is_from_a_replaced_gene(self, rows: Mapping[str, Tensor]) -> Tensor:
        """For each row: a gene played it that has since been replaced, as with overlap it may for a whole iteration."""
        variant = rows["variant"]
        born_at = np.array([self._born_at.get(str(gene), 0) for gene in range(self.config.population)])
        first_version = upload(born_at, variant.device).index_select(0, variant.clamp(min=0))
        return (rows["version"] < first_version) & (variant >= 0)

    def update(self, rollout: Rollout, hp: Hyperparameters) -> Metrics:
        if self._born_at:
            successor = rollout["successor"].masked_fill(self._is_from_a_replaced_gene(rollout.columns), OPEN)
            rollout = Rollout(rollout.columns | {"successor": successor})
            if not rollout.steps:
                return self._replace_genes(hp)
        steps = self.estimate_advantages(rollout, hp)
        steps = steps.with_columns(weight=torch.ones_like(steps["advantage"]))
        metrics = critic_metrics(steps, self.network)

        coefficient = value_at(self.config.off_policy_coef, hp.steps)
        variants = steps["variant"]
        followers = [gene for gene in variants.unique().tolist() if gene != MASTER]
        if self.config.master and coefficient > 0 and followers:
            followers_steps = steps.take((variants == int(self.rng.choice(followers))).nonzero().squeeze(1))
            borrowed = self.as_the_masters(followers_steps, hp.gamma)
            weighted = borrowed.with_columns(weight=coefficient * borrowed["weight"])
            metrics |= self.optimize(Batch.join(steps, weighted), hp)
            metrics |= self._off_policy_metrics(borrowed, hp.clip)
        else:
            metrics |= self.optimize(steps, hp)
        return metrics | self._replace_genes(hp)

    def policy_terms(self, log_prob: Tensor, batch: Batch, hp: Hyperparameters) -> dict[str, Term]:
        terms = super().policy_terms(log_prob, batch, hp)
        return terms | {"policy_loss": Term(terms["policy_loss"].values * batch["weight"], weight=1)}

    def as_the_masters(self, steps: Batch, gamma: float) -> Batch:
        """A follower's steps with one-step advantages, and as their weight mu = p_master(action) / p_follower(action).

        mu times PPO's loss on the master's own ratio is the paper's loss, which clips p / p_follower around mu.
        """
        master = torch.full_like(steps["variant"], MASTER)
        borrowed = steps.with_columns(variant=master)
        value = self.values(borrowed)
        next_value = self.values(steps.successors().with_columns(variant=master)) * ~steps["terminated"]
        advantage = steps["reward"] / self.network.value_scale + gamma * next_value - value
        log_prob = self._log_probs(borrowed)
        mu = (log_prob - steps["log_prob"]).exp()
        return borrowed.with_columns(
            value=value, advantage=advantage, value_target=value + advantage, log_prob=log_prob, weight=mu
        )

    def _log_probs(self, steps: Batch) -> Tensor:
        def of(part: Batch) -> Tensor:
            policy = unroll(self.network, part, only="actor")["policy"]
            log_prob, _ = self.network.head.evaluate(policy, part["mask"], part["action"])
            return log_prob

        return self.slicer.infer(of, steps)

    def _off_policy_metrics(self, borrowed: Batch, clip: float) -> Metrics:
        mu = borrowed["weight"].to(widest_float(borrowed.device))
        ratio = (self._log_probs(borrowed) - borrowed["log_prob"]).exp()
        is_clipped = ((ratio - 1).abs() > clip).to(mu.dtype)
        sample_size, clip_fraction = torch.stack([mu.mean() ** 2 / mu.square().mean(), is_clipped.mean()]).tolist()
        return {"off_policy_sample_size": sample_size, "off_policy_clip_fraction": clip_fraction}

    @torch.no_grad()
    def _replace_genes(self, hp: Hyperparameters) -> Metrics:
        network = self.network
        replacements = self._replacements if hp.actor_lr > 0 else []
        if replacements:
            genes = as_array(network.genes.detach())
            mutation = value_at(self.config.mutation, hp.steps)
            for gene, first, second in replacements:  # no parent is replaced
                genes[gene] = genetics.child(genes[first], genes[second], self.config.crossover, mutation, self.rng)
                self.optimizers.forget("genes", gene)
            network.genes.copy_(upload(genes, network.device))  # in place: the optimiser holds this very tensor
            if self.averaged_actor is not None:
                for gene, *_ in replacements:
                    self.averaged_actor.forget("genes", gene)
        network.gene = MASTER if self.config.master else self._fittest
        return {"genes_replaced": len(replacements), "deployed_gene": network.gene}

    # Selection: all genes play the same episodes, and the worst are replaced if the difference is significant.

    def next_request(self) -> EpisodeRequest:
        self._requests += 1
        population = self.config.population
        genes = self._selection_rng.permutation(population).tolist()  # shuffled, as the last may get newer weights
        rival = self._requests % population if self._plays_one_side else None
        return EpisodeRequest(tuple(genes), self._requests, rival, rival_learns=True)

    def take(self, performance: Performance) -> None:
        first_valid = self._first_valid_request
        if performance.seats and first_valid is not None and performance.trial >= first_valid:
            fitness = performance.fitness(self.config.fitness)
            self._table.add(performance.trial, performance.variant, fitness, self.config.fitness_episodes)

    def end_iteration(self) -> Metrics:
        self._replacements = []
        if self._first_valid_request is None:
            self._first_valid_request = self._requests + 1
        metrics: Metrics = {"gene_diversity": float(torch.pdist(self.network.genes.detach().cpu()).mean())}
        results = self._table.rows  # [episodes, genes]
        if not len(results):
            return metrics

        fitness = results.mean(axis=0)
        if len(results) >= self.config.fitness_episodes:
            self._fittest = int(fitness.argmax())
        if genetics.is_spread_real(results, self.config):
            self._replacements = genetics.select(fitness, self.config, self._selection_rng)
        if self._replacements:
            self._table.clear()
            self._first_valid_request = None if self.overlaps else self._requests + 1
        metrics |= {f"gene_fitness/{gene}": value for gene, value in enumerate(fitness)}
        return metrics | {"gene_fitness_spread": np.ptp(fitness), "gene_fitness_episodes": len(results)}

    def state_dict(self) -> State:
        selection = {
            "table": self._table.state_dict(),
            "counters": [self._requests, self._first_valid_request, self._fittest],
            "replacements": self._replacements,
            "generator": generator_state(self._selection_rng),
        }
        if self._born_at:
            selection["born_at"] = self._born_at
        return super().state_dict() | {"selection": selection}

    def load_state_dict(self, state: State) -> None:
        super().load_state_dict(state)
        selection = state["selection"]
        self._table.load_state_dict(selection["table"])
        self._requests, self._first_valid_request, self._fittest = selection["counters"]
        self._replacements = selection["replacements"]
        self._born_at = selection.get("born_at", {})
        restore_generator(self._selection_rng, selection["generator"])
