"""Local processes that act for their own games, with pipes and shared memory to the trainer."""
