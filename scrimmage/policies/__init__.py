"""Networks, action distributions and actors."""
