"""Evolution strategies, as a `Learner`."""

import logging
import math

import numpy as np
from torch import Tensor

from scrimmage.buffers.observation_stats import ObservationStats
from scrimmage.buffers.recording import Recording
from scrimmage.core.errors import UserError
from scrimmage.core.lineups import MAIN, EpisodeRequest, Performance, draw_seed
from scrimmage.core.notices import warn_once
from scrimmage.core.spaces import RoleSpec
from scrimmage.core.state import Array, State, generator_state, restore_generator
from scrimmage.learners.base import Learner, Setup, plays_one_side
from scrimmage.learners.es.actor import Genotype, PopulationActor
from scrimmage.learners.es.cma import CMA
from scrimmage.learners.es.config import ESConfig
from scrimmage.learners.es.novelty import NoveltySearch
from scrimmage.learners.es.pacing import Pacing
from scrimmage.learners.es.rankers import multi_objective
from scrimmage.learners.es.rounds import Round
from scrimmage.learners.es.strategies import ARS, CEM, PGPE, OpenAI, Strategy
from scrimmage.metrics.log import Metrics
from scrimmage.policies.config import PolicyConfig
from scrimmage.policies.network import Network

log = logging.getLogger(__name__)

STRATEGIES: dict[str, type[Strategy]] = {
    "openai": OpenAI,
    "low_rank": OpenAI,
    "pgpe": PGPE,
    "ars": ARS,
    "cem": CEM,
    "cma": CMA,
}
_SHAPES_THE_SEARCH = {"strategy", "antithetic", "optimizer", "noise_table", "rank", "diagonal", "fitness"}


class ES(Learner):
    """A generation is one round, in which the unperturbed policy plays beside its candidates.

    With novelty, the choice of the next member needs the last one's new behaviour. An extra round measures that.
    """

    in_rounds = True
    config: ESConfig
    _members: list[State]  # each one's state in the strategy
    _fitness: list[float | None]  # each one's latest, unperturbed
    _unmeasured: list[int]  # those that have changed since

    def __init__(self, config: ESConfig, network: Network, setup: Setup) -> None:
        super().__init__(config, network, setup)
        network.drop_critic()
        network.is_greedy = not config.sample_actions
        self._rival = MAIN if plays_one_side(config.fitness, config.sides, setup.game) else None
        reads_obs = config.novelty is not None and isinstance(config.novelty.behavior, str)
        self.recording = Recording(
            rows=False, last_obs=reads_obs, game_stats=config.novelty is not None, max_ticks=config.max_ticks
        )
        self._genotype = Genotype(network)
        self._actor = PopulationActor(network)
        if not self._genotype.layers:
            raise UserError("ES evolves torch.nn.Linear layers, and policy.module has none to train. Add one.")
        if unchanged := self._genotype.other_layers:
            warn_once(log, f"ES changes only linear layers, so these are not trained: {', '.join(unchanged)}.")
        self._strategy = STRATEGIES[config.strategy](config, self._genotype.layers)
        self._pacing = Pacing(config)
        self._generation = 0
        self._steps = 0  # the run's count at the last update
        self._rounds = 0
        self._best: State | None = None
        self._begin_search()
        trial_noise = self._strategy.ask(self._members[0], 0.1, config.population, 0)  # refuses what it cannot do
        if network.config.module:
            self._actor.check_is_exact(trial_noise)
        self._begin_round()

    @classmethod
    def make_network(cls, config: ESConfig, role: RoleSpec, policy: PolicyConfig, seed: int, *, bf16: bool) -> Network:
        network = super().make_network(config, role, policy, seed, bf16=bf16)
        network.needs_gradients = False
        return network

    def round_progress(self) -> float:
        return self._round.progress if self._round.population else 0.0

    def actor(self, network: Network) -> PopulationActor:
        return self._actor

    def reconfigure(self, config: ESConfig) -> None:
        self.config = config
        self._pacing.config = config

    def forget_fitness(self) -> None:
        self._best = None
        self._pacing.forget_the_record()
        if self._novelty:
            self._novelty.forget_fitness()
        self._unmeasured = list(range(len(self._members)))  # since the fittest one is deployed
        self._begin_round()  # whose candidates all play the new game

    def steps_wanted(self, steps: int) -> int:
        return 0

    def next_request(self) -> EpisodeRequest | None:
        variants = self._round.next_variants()
        return EpisodeRequest(variants, self._round.number, self._rival) if variants else None

    def take(self, performance: Performance) -> None:
        if performance.trial != self._round.number:
            return
        fitness = behavior = None
        if performance.seats:
            fitness = performance.fitness(self.config.fitness)
            behavior = self._novelty.behavior(performance) if self._novelty else None
        self._round.results.append((performance.variant, fitness, behavior))

    def end_round(self) -> None:
        if not self._round.population:
            try:
                self._note_unperturbed()
            finally:  # if the results were of no use, a resume plays new ones
                self._begin_round()

    def learn(self, stats: ObservationStats, steps: int) -> Metrics:
        before = self.state_dict()
        network = self.network.snapshot(Tensor.clone)
        try:
            if self._round.unperturbed:
                self._note_unperturbed()
            metrics = self._step(self._pacing.value("lr", steps), stats)
            self._generation += 1
            self._steps = steps
            self._unmeasured = self._unmeasured or [self._round.member]
            self.network.version += 1
            self._deploy()
            self._begin_round()
        except BaseException:
            self.network.restore(network)
            self.load_state_dict(before)
            raise
        return metrics

    def state_dict(self) -> State:
        return {
            "search": self._shape_of_the_search(),
            "members": list(self._members),
            "fitness": list(self._fitness),
            "unmeasured": list(self._unmeasured),
            "counters": [self._generation, self._steps, self._rounds],
            "pacing": self._pacing.state_dict(),
            "novelty": self._novelty and self._novelty.state_dict(),
            "best": self._best,
            "generator": generator_state(self.rng),
            "pending": self._round.state_dict(),
        }

    def load_state_dict(self, state: State) -> None:
        self.network.is_greedy = not self.config.sample_actions
        self._generation, self._steps, self._rounds = state["counters"]
        self._pacing.load_state_dict(state["pacing"])
        restore_generator(self.rng, state["generator"])
        self._best = state["best"] if state["search"]["fitness"] == self.config.fitness else None
        if state["search"] != self._shape_of_the_search():
            log.info("The search has changed, so it begins anew from the saved policy.")
            self._begin_search()
        else:
            self._members = list(state["members"])
            self._fitness = list(state["fitness"])
            self._unmeasured = list(state["unmeasured"])
            if self._novelty:
                self._novelty.load_state_dict(state["novelty"])
            if saved_round := state["pending"]:
                self._enter(Round(**saved_round | {"results": list(saved_round["results"])}))
                return
        self._begin_round()

    def _shape_of_the_search(self) -> State:
        """If one of these settings changes, a saved search begins anew."""
        shape = self.config.model_dump(mode="json", include=_SHAPES_THE_SEARCH)
        novelty = self.config.novelty
        if novelty is None:
            return shape
        behavior = novelty.behavior
        if isinstance(behavior, str):
            behavior = behavior.split(":")[-1]  # a function's file may move
        return shape | {"members": novelty.members, "behavior": behavior}

    def _begin_search(self) -> None:
        self._novelty = NoveltySearch(self.config.novelty) if self.config.novelty else None
        self._pacing.forget_the_record()
        mean = self._genotype.read()
        sigma = self._pacing.value("sigma", self._steps)
        others = self.config.novelty.members - 1 if self.config.novelty else 0
        self._members = [{"mean": mean}]
        self._members += [{"mean": mean + sigma * self.rng.standard_normal(len(mean))} for _ in range(others)]
        self._fitness = [None] * len(self._members)
        self._unmeasured = list(range(len(self._members)))

    def _begin_round(self) -> None:
        config = self.config
        novelty = self._novelty
        self._rounds += 1
        chosen = novelty.choose(self._generation, self.rng) if novelty and not self._unmeasured else 0
        self._enter(
            Round(
                number=self._rounds,
                member=self._unmeasured[0] if self._unmeasured else chosen,
                unperturbed=config.unperturbed_episodes if self._unmeasured else 0,
                population=0 if novelty and self._unmeasured else config.population,
                episodes=config.episodes,
                request_size=2 if config.is_mirrored else config.population,
                seed=draw_seed(self.rng),
                sigma=self._pacing.value("sigma", self._steps),
                action_noise=self._pacing.value("action_noise", self._steps),
            )
        )

    def _enter(self, round_: Round) -> None:
        """Have the actor play this round's member and its candidates."""
        self._round = round_
        actor = self._actor
        member = self._members[round_.member]
        actor.body.restore(self.network.snapshot(Tensor.clone))
        actor.genotype.write(member["mean"])
        noise = self._strategy.ask(member, round_.sigma, round_.population, round_.seed) if round_.population else None
        actor.perturb_with(noise, round_.action_noise)

    def _note_unperturbed(self) -> None:
        """Record the fitness and the behaviour of the member's unperturbed episodes."""
        member = self._round.member
        fitness = float(self._round.fitness()[MAIN])
        if not math.isnan(fitness):
            if self._novelty:
                behavior = self._round.behaviors()[MAIN]
                self._novelty.note(member, fitness, None if np.isnan(behavior).any() else behavior)
            if self._best is None or fitness >= self._best["fitness"]:
                self._best = {"fitness": fitness, "policy": self._actor.body.snapshot()}
            self._fitness[member] = fitness
        self._unmeasured = self._unmeasured[1:]
        self._deploy()

    def _deploy(self) -> None:
        """The network that is saved and exported is the fittest member."""
        scores = [-math.inf if fitness is None else fitness for fitness in self._fitness]
        self._genotype.write(self._members[int(np.argmax(scores))]["mean"])

    def _step(self, lr: float, stats: ObservationStats) -> Metrics:
        """Move the round's member toward its fitter candidates."""
        round_ = self._round
        noise = self._actor.noise
        assert noise is not None
        fitness = round_.fitness()[:MAIN]  # the last entry is the unperturbed policy's
        scored = fitness[~np.isnan(fitness)]
        if not len(scored):
            return {"unscored": len(fitness)}
        utilities, metrics = self._utilities(np.nan_to_num(fitness, nan=scored.mean()))
        old = self._members[round_.member]
        new = old
        if lr > 0 and np.ptp(utilities):  # among equal candidates, weight decay alone would act
            new = self._strategy.tell(old, noise, utilities, lr)
        if not (np.abs(new["mean"]) < np.finfo(np.float32).max).all():
            log.warning("An update was not finite and was discarded. If it recurs, lower lr or sigma.")
            return {"update_discarded": 1}
        self._members[round_.member] = new
        if lr > 0:
            self.network.observe_sums(stats.seen, stats.total, stats.squares)
        self._pacing.advance(float(scored.max()))
        metrics |= {"fitness": scored.mean(), "fitness_std": scored.std()}
        metrics |= {"fitness_min": scored.min(), "fitness_max": scored.max()}
        unperturbed = self._fitness[round_.member]
        if self._best and unperturbed is not None:
            metrics |= {"unperturbed_fitness": unperturbed, "best_fitness": self._best["fitness"]}
        return metrics | {
            "sigma": float(np.mean(noise.scale)),
            "lr": lr,
            "unscored": len(fitness) - len(scored),
            "action_noise": round_.action_noise,
            "step_norm": float(np.linalg.norm(new["mean"] - old["mean"])),
            "generations_since_record": self._pacing.generations_since_record,
        }

    def _utilities(self, fitness: Array) -> tuple[Array, Metrics]:
        """Each candidate's utility, from its fitness and its novelty; and the novelty's metrics."""
        ranker = self._pacing.ranker()
        search = self._novelty
        member = self._round.member
        if search is None:
            return ranker(fitness), {}
        novelty = search.novelty(self._round.behaviors()[:MAIN])
        weight = search.weight(member, self._generation)
        metrics: Metrics = {"novelty": novelty.mean(), "novelty_std": novelty.std(), "novelty_weight": 1 - weight}
        return multi_objective(fitness, novelty, weight, ranker), metrics | {"member": member}
