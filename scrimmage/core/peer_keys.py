"""What other trainers call our config keys."""

# Each row is our key, rlgym-ppo's, and that of rlgym-learn or rlgym-learn-algos. "" means that they have none.
SPELLINGS = (
    ("total_steps", "timestep_limit", "timestep_limit"),
    ("seed", "random_seed", "random_seed"),
    ("coordinator.workers", "n_proc", "n_proc"),
    ("coordinator.games_per_worker", "min_inference_size", "min_process_steps_per_inference"),
    ("policy.hidden", "policy_layer_sizes", "layer_sizes"),
    ("policy.critic_hidden", "critic_layer_sizes", ""),
    ("policy.normalize_observations", "standardize_obs", ""),
    ("policy.std_range", "continuous_var_range", ""),
    ("learner.steps_per_iteration", "ts_per_iteration", "timesteps_per_iteration"),
    ("learner.buffer_size", "exp_buffer_size", "max_size"),
    ("learner.batch_size", "ppo_batch_size", "batch_size"),
    ("learner.slice_size", "ppo_minibatch_size", "n_minibatches"),
    ("learner.epochs", "ppo_epochs", "n_epochs"),
    ("learner.actor_lr", "policy_lr", "actor_lr"),
    ("learner.critic_lr", "critic_lr", "critic_lr"),
    ("learner.entropy_coef", "ppo_ent_coef", "ent_coef"),
    ("learner.clip", "ppo_clip_range", "clip_range"),
    ("learner.gamma", "gae_gamma", "gamma"),
    ("learner.gae_lambda", "gae_lambda", "lmbda"),
    ("learner.scale_returns", "standardize_returns", "standardize_rewards"),
    ("learner.normalize_advantages", "", "advantage_standardization"),
    ("checkpoint.every_steps", "save_every_ts", "save_every_ts"),
    ("checkpoint.keep_last", "n_checkpoints_to_keep", "n_checkpoints_to_keep"),
    ("checkpoint.save_buffer", "", "save_experience_buffer_in_checkpoint"),
    ("checkpoint.save_pending", "", "save_mid_iteration_data_in_checkpoint"),
    ("wandb.project", "wandb_project_name", ""),
    ("wandb.group", "wandb_group_name", ""),
    ("wandb.name", "wandb_run_name", ""),
)

# Each row is our key, GigaLearn's, and RLGymPPO_CPP's.
CPP_SPELLINGS = (
    ("total_steps", "", "timestepLimit"),
    ("seed", "randomSeed", "randomSeed"),
    ("coordinator.games", "numGames", "numGamesPerThread"),
    ("policy.hidden", "layerSizes", "policyLayerSizes"),
    ("policy.critic_hidden", "", "criticLayerSizes"),
    ("policy.activation", "activationType", ""),
    ("policy.layer_norm", "addLayerNorm", ""),
    ("policy.shared_trunk", "sharedHead", ""),
    ("bf16", "useHalfPrecision", "autocastLearn"),
    ("learner.steps_per_iteration", "tsPerItr", "timestepsPerIteration"),
    ("learner.buffer_size", "", "expBufferSize"),
    ("learner.batch_size", "batchSize", "batchSize"),
    ("learner.slice_size", "miniBatchSize", "miniBatchSize"),
    ("learner.optimizer", "optimType", ""),
    ("learner.actor_lr", "policyLR", "policyLR"),
    ("learner.critic_lr", "criticLR", "criticLR"),
    ("learner.entropy_coef", "entropyScale", "entCoef"),
    ("learner.clip", "clipRange", "clipRange"),
    ("learner.gamma", "gaeGamma", "gaeGamma"),
    ("learner.gae_lambda", "gaeLambda", "gaeLambda"),
    ("learner.scale_returns", "standardizeReturns", "standardizeReturns"),
    ("learner.overlap", "", "collectionDuringLearn"),
    ("league.past", "trainAgainstOldChance", ""),
    ("league.snapshot_every_steps", "tsPerVersion", ""),
    ("league.max_snapshots", "maxOldVersions", ""),
    ("checkpoint.every_steps", "tsPerSave", "timestepsPerSave"),
    ("checkpoint.keep_last", "checkpointsToKeep", "checkpointsToKeep"),
    ("wandb.project", "metricsProjectName", "metricsProjectName"),
)

# Keys that need more than a new name.
_ADVICE = {
    "n_minibatches": "Leave it out: slicing is automatic. learner.slice_size would be batch_size over it.",
    "standardize_obs": "In Scrimmage it is policy.normalize_observations; but leave that off for an imported bot.",
    "entropyscale": "In Scrimmage it is learner.entropy_coef. Divide it by 4.5, the logarithm of 90 actions.",
    "log_to_wandb": "Add a [wandb] table instead.",
    "checkpoints_save_folder": "Pass --run-dir instead.",
    "checkpoint_load_folder": "A run folder resumes by itself. To bring a bot over, use scrimmage import.",
    "render": "Use scrimmage watch instead.",
    "learner_config": "In Scrimmage it is [learner].",
    "experience_buffer_config": "In Scrimmage its keys are in [learner].",
    "process_config": "In Scrimmage it is [coordinator].",
}

# What to tell a user who writes one of their keys in our config.
HINTS = {
    theirs.lower(): f"In Scrimmage it is {ours}."
    for ours, *spellings in (*SPELLINGS, *CPP_SPELLINGS)
    for theirs in filter(None, spellings)
} | _ADVICE
