"""The transfers and waits that docs/performance.md promises, and planted faults that show that the counting works."""

from collections import Counter

import pytest
import torch

from scrimmage.buffers.batch import Batch
from scrimmage.buffers.rollout import Rollout
from scrimmage.controller.acting import Acting
from scrimmage.controller.updates import Updater
from scrimmage.learners import ppo
from scrimmage.learners.accumulator import MetricsAccumulator
from scrimmage.policies import actors
from scrimmage.policies.network import Network
from tests.gpu.test_training import MANY_GAMES
from tests.support import DUEL, ES, train
from tests.training.test_resume import EPO, LEAGUE

pytestmark = pytest.mark.usefixtures("stand_in")
BUSY_LEAGUE = LEAGUE | {"league.episodes_per_pick": 1}
ROCKET = {"game": {"rocket_league": {"teams": ["1v1"], "max_seconds": 2, "simulator": "rocketsim"}}}
CASES = {
    "ppo": ("Masked", {"policy.normalize_observations": True}),
    "league": ("Guess", BUSY_LEAGUE),
    "continuous": ("", {"game": {"gymnasium": "Pendulum-v1"}}),
    "rocket_league": ("", ROCKET | BUSY_LEAGUE),
    "buffer": ("Guess", {"learner.buffer_size": 500, "learner.critic_ema": 0.9, "policy.critic_bins": 11}),
    "memory": ("Guess", BUSY_LEAGUE | {"policy.recurrent": "gru", "learner.optimizer": "muon"}),
    "epo": ("Duel", DUEL | BUSY_LEAGUE | EPO),
}
WAITS_IN_AN_UPDATE = 6
MORE_WAITS_OF_EPO = 4
MORE_WAITS_OF_MEMORY = 3


@pytest.fixture
def counted(stand_in, monkeypatch, tmp_path):
    """Trains, and returns what the card counted in each tick and in each update."""
    ticks = []
    updates = []

    def count(cls, method, into, facts):
        real = getattr(cls, method)

        def counting(self, *arguments):
            known = facts(self, *arguments)
            stand_in.wait()
            before = stand_in.counts.copy()
            result = real(self, *arguments)
            into.append(stand_in.counts - before + Counter(known))
            return result

        monkeypatch.setattr(cls, method, counting)

    def of_a_tick(acting, roles):
        players = [acting._players[role][rows.game, rows.team, 0][rows.acting] for role, rows in roles.items()]
        return {"networks": len({player for own in players for player in own.tolist()}), "roles": len(roles)}

    def of_an_update(updater):
        columns = getattr(updater.pending.rollout, "columns", {})
        return {"rollout_bytes": sum(array.nbytes for array in columns.values())}

    count(Acting, "decide", ticks, of_a_tick)
    count(Updater, "finish", updates, of_an_update)

    def run(game="Guess", settings=None):
        ticks.clear()
        updates.clear()
        folder = tmp_path / f"run{len(list(tmp_path.iterdir()))}"
        usual_settings = {"device": "cuda", "total_steps": 800, "learner.overlap": False} | MANY_GAMES
        train(folder, game, usual_settings | (settings or {}))
        usual = [update for update in updates[1:] if not update["captures"]]  # proving a graph waits too
        return [tick for tick in ticks if tick["networks"]][1:], usual  # the first ones upload constants

    return run


def check_ticks(ticks):
    assert {(tick["uploads"], tick["downloads"], tick["waits"]) for tick in ticks} == {(1, 1, 1)}, "a tick's transfers"


def check_updates(counted, game, settings):
    """Ten times the batches must cost no more transfers or waits."""
    waits = WAITS_IN_AN_UPDATE + MORE_WAITS_OF_EPO * (settings.get("learner.kind") == "epo")
    waits += MORE_WAITS_OF_MEMORY * ("policy.recurrent" in settings)
    ticks, few = counted(game, settings | {"learner.batch_size": 100})
    _, many = counted(game, settings | {"learner.batch_size": 10, "total_steps": 600})
    for name in ("uploads", "downloads"):
        assert min(update[name] for update in many) <= max(update[name] for update in few), f"an update's {name}"
    assert max(update["waits"] for update in few + many) <= waits, "an update's waits"
    assert max(update["downloads"] for update in few + many) <= waits + 1, "an update's downloads"
    return ticks, few


@pytest.mark.parametrize("case", CASES)
def test_a_tick_makes_one_round_trip_and_a_batch_none(counted, case):
    ticks, _ = check_updates(counted, *CASES[case])
    check_ticks(ticks)
    if "league.past" in CASES[case][1]:
        assert max(tick["networks"] for tick in ticks) >= 3


def test_the_roles_of_a_tick_share_its_round_trip(counted):
    ticks, _ = counted("Ragged", BUSY_LEAGUE)
    check_ticks(ticks)
    assert max(tick["roles"] for tick in ticks) > 1


def check_rollout_goes_up_once(counted):
    _, updates = counted("", ROCKET | {"learner.epochs": 4})
    assert all(1 < update["uploaded_bytes"] / update["rollout_bytes"] < 1.2 for update in updates), "uploaded bytes"


def test_a_rollout_is_uploaded_once(counted):
    check_rollout_goes_up_once(counted)


def as_they_are(obs):
    return obs


def test_a_teacher_adds_no_transfer_to_a_batch(counted, tmp_path):
    train(tmp_path / "teacher", settings={"total_steps": 200})
    check_updates(counted, "Guess", {"warm_start": {"bot": str(tmp_path / "teacher"), "kl_weight": 1}})
    by_function = {"bot": str(tmp_path / "teacher"), "kl_weight": 1, "inputs": f"{__name__}:as_they_are"}
    check_updates(counted, "Guess", {"warm_start": by_function})


def test_a_kl_limit_waits_once_for_each_batch(counted):
    _, plain = counted()
    _, limited = counted(settings={"learner.kl_limit": 100})
    batches = 4
    assert limited[0]["waits"] - plain[0]["waits"] == batches - 1  # the first is always taken


@pytest.mark.parametrize("strategy", ["low_rank", "pgpe"])
def test_a_population_waits_once_a_tick(counted, strategy):
    ticks, _ = counted("Duel", ES | DUEL | LEAGUE | {"learner.strategy": strategy, "learner.population": 6})
    assert {(tick["downloads"], tick["waits"]) for tick in ticks} == {(1, 1)}
    assert min(tick["uploads"] for tick in ticks) == 1 and max(tick["networks"] for tick in ticks) > 1


# Planted faults.


def test_it_catches_a_column_that_is_left_on_the_cpu(counted, monkeypatch):
    monkeypatch.setattr(Rollout, "to", lambda self, device: self)
    with pytest.raises(RuntimeError, match="same device"):
        counted()


def test_it_catches_a_constant_that_is_made_on_the_cpu(counted, monkeypatch):
    monkeypatch.setattr(Network, "encode", lambda self, inputs: inputs["obs"] * torch.ones(3))
    with pytest.raises(RuntimeError, match="same device"):
        counted()


def test_it_catches_numpy_without_a_download(counted, monkeypatch):
    monkeypatch.setattr(actors, "download_together", list)
    with pytest.raises(TypeError, match="to numpy"):
        counted()


def test_it_catches_a_download_for_each_network(counted, monkeypatch):
    def one_by_one(roles, rng):
        return [[actor.act(inputs, state, rng) for actor, inputs, state in shares] for shares in roles]

    monkeypatch.setattr("scrimmage.controller.acting.act_together", one_by_one)
    with pytest.raises(AssertionError, match="a tick's transfers"):
        check_ticks(counted(*CASES["league"])[0])


def test_it_catches_a_number_that_is_read_at_each_batch(counted, monkeypatch):
    add = MetricsAccumulator.add
    monkeypatch.setattr(
        MetricsAccumulator, "add", lambda self, own: (float(next(iter(own.values())).sum()), add(self, own))
    )
    with pytest.raises(AssertionError, match="an update's downloads"):
        check_updates(counted, "Guess", {})


def test_it_catches_a_wait_that_hides_in_a_boolean_index(counted, monkeypatch):
    monkeypatch.setattr(ppo, "standardize", lambda values, least_std: values - values[values.isfinite()].mean())
    with pytest.raises(AssertionError, match="an update's downloads"):
        check_updates(counted, "Guess", {})


def test_it_catches_an_upload_that_blocks(counted, monkeypatch):
    monkeypatch.setattr("scrimmage.buffers.samplers.upload", lambda array, device: torch.from_numpy(array).to(device))
    with pytest.raises(AssertionError, match="an update's waits"):
        check_updates(counted, "Guess", {"learner.epochs": 4})


def test_it_catches_observations_that_go_up_for_each_batch(counted, monkeypatch):
    read = Batch.__getitem__
    monkeypatch.setattr(Batch, "__getitem__", lambda self, name: (own := read(self, name)).cpu().to(own.device))
    with pytest.raises(AssertionError, match="uploaded bytes"):
        check_rollout_goes_up_once(counted)
