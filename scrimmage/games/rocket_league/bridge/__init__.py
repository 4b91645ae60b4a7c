"""RLGym's own parts, played beside array parts."""
