"""A user's script whose workers see something else than it does."""

import runpy
import textwrap

import gymnasium
import pytest

import scrimmage
from tests.support import metrics, toy, train

ONE_WORKER = {"coordinator.workers": 1, "coordinator.games_per_worker": 1, "total_steps": 200}
GUARD = 'if __name__ == "__main__":\n'
REGISTER = 'import gymnasium\ngymnasium.register("Pole-v0", "gymnasium.envs.classic_control:CartPoleEnv")\n'


@pytest.fixture
def run_script(run, tmp_path):
    """Runs a script as the main module, which its workers then import. `TRAIN` stands for the line that trains."""
    script = tmp_path / "script.py"

    def run_it(text, game=None):
        config = toy(settings=ONE_WORKER | {"game": game or {"factory": f"{script.as_posix()}:build"}})
        script.write_text(text.replace("TRAIN", f"import scrimmage; scrimmage.train({config!a}, {str(run)!a})"))
        runpy.run_path(str(script), run_name="__main__")

    yield run_it
    gymnasium.registry.pop("Pole-v0", None)


def guarded(*lines):
    return GUARD + textwrap.indent("\n".join(lines), "    ")


def test_an_env_that_is_defined_and_registered_under_the_main_guard_trains(run_script, run):
    script = guarded(
        "import gymnasium",
        "from gymnasium.envs.classic_control import CartPoleEnv",
        "class Pole(CartPoleEnv): pass",
        "gymnasium.register('Pole-v0', '__main__:Pole', max_episode_steps=3)",
        "TRAIN",
    )
    run_script(script, {"gymnasium": "Pole-v0"})
    assert metrics(run)[0]["episode_return"] == 3


@pytest.mark.slow
def test_a_factory_that_needs_such_a_registration_gets_advice_that_works(run_script, run):
    game = {"factory": "gymnasium:make", "kwargs": {"id": "Pole-v0"}}
    with pytest.raises(scrimmage.ScrimmageError, match=r"(?s)`Pole` doesn't exist.*move it above that line"):
        run_script(guarded(REGISTER, "TRAIN"), game)
    gymnasium.registry.pop("Pole-v0")
    run_script(REGISTER + guarded("TRAIN"), game)
    assert metrics(run)


def test_a_game_with_other_spaces_in_a_worker_is_refused(run_script):
    build = (
        "import multiprocessing\n"
        "from tests.toy_games import Guess\n"
        "def build():\n"
        "    env = Guess()\n"
        "    if multiprocessing.parent_process():\n"
        "        env.action_space = lambda agent: ('discrete', 5)\n"
        "    return env\n"
    )
    with pytest.raises(scrimmage.UserError, match="but in the trainer it has"):
        run_script(build + guarded("TRAIN"))


def test_a_script_with_no_main_guard_is_told_so(run_script, run, capfd):
    with pytest.raises(scrimmage.UserError, match="Put the lines that train under"):
        run_script("TRAIN", toy()["game"])
    assert "Traceback" not in capfd.readouterr().err and not run.exists()


@pytest.mark.parametrize(
    ("start", "cause"),
    [
        ("def build():\n    return sys.exit('no licence') if parent_process() else Guess()\n", "no licence"),
        ("build = Guess\nassert __name__ != '__mp_main__', 'the port is taken'\n", "the port is taken"),
    ],
    ids=["in the factory", "in the script"],
)
def test_another_failure_is_not_blamed_on_a_main_guard(run_script, capfd, start, cause):
    imports = "import sys\nfrom multiprocessing import parent_process\nfrom tests.toy_games import Guess\n"
    with pytest.raises(scrimmage.ScrimmageError, match="failed while starting") as failure:
        run_script(imports + start + guarded("TRAIN"))
    assert "__main__" not in str(failure.value)
    assert cause in str(failure.value) + capfd.readouterr().err


def test_what_a_game_has_written_to_an_open_file_is_flushed_when_its_worker_ends(run, tmp_path):
    (tmp_path / "game.py").write_text(
        "from gymnasium.envs.classic_control import CartPoleEnv\n"
        "log = open(__file__ + '.log', 'a')\n"
        "class Logged(CartPoleEnv):\n"
        "    def step(self, action):\n"
        "        log.write('x')\n"
        "        return super().step(action)\n"
    )
    report = train(run, settings=ONE_WORKER | {"game.factory": f"{tmp_path.as_posix()}/game.py:Logged"})
    assert (tmp_path / "game.py.log").stat().st_size >= report["steps"] >= 200
