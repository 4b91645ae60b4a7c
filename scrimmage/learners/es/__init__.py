"""Evolution strategies. Fitness is maximised."""
