"""An rlgym-learn script with Scrimmage as its agent controller.

To move a script over from rlgym-learn-algos, keep its `build_env`. The controller, its networks, optimisers, buffer
and serde types all give way to the last two statements of `main`. Run it again, and it resumes.
"""

import argparse


def build_env():
    from rlgym.api import RLGym
    from rlgym.rocket_league import action_parsers, done_conditions, obs_builders, reward_functions, state_mutators
    from rlgym.rocket_league.sim import RocketSimEngine

    return RLGym(
        state_mutator=state_mutators.MutatorSequence(
            state_mutators.FixedTeamSizeMutator(1, 1), state_mutators.KickoffMutator()
        ),
        obs_builder=obs_builders.DefaultObs(zero_padding=1),
        action_parser=action_parsers.RepeatAction(action_parsers.LookupTableAction(), 8),
        reward_fn=reward_functions.CombinedReward(
            (reward_functions.GoalReward(), 10), (reward_functions.TouchReward(), 0.1)
        ),
        termination_cond=done_conditions.GoalCondition(),
        truncation_cond=done_conditions.NoTouchTimeoutCondition(30),
        transition_engine=RocketSimEngine(),
    )


def main():
    # Imported here, because every game process runs the top of this file again.
    from rlgym_learn import LearningCoordinator

    import scrimmage

    parser = argparse.ArgumentParser()
    parser.add_argument("--run-dir", default="runs/my_bot")
    parser.add_argument("--steps", default="1M")
    parser.add_argument("--processes", type=int, help="by default, as many as suit this machine")
    options = parser.parse_args()

    settings = {
        "total_steps": options.steps,
        "policy": {"hidden": [256, 256, 256]},
        "learner": {"steps_per_iteration": 50_000, "batch_size": 50_000, "epochs": 1, "lr": 3e-4},
        "league": {},  # play past versions too, and rate the bot by them
    }
    config = scrimmage.rlgym_learn_config(build_env, settings, options.run_dir, options.processes)
    LearningCoordinator(build_env, scrimmage.RLGymLearnController(), config).start()


if __name__ == "__main__":
    main()
