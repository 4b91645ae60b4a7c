"""RLGym's own parts, played beside array parts, and the checks of their ports."""
