"""Training from a user's own rlgym-learn script."""

import scrimmage.coordinators.rlgym_learn  # noqa: F401 - it explains what to do if rlgym-learn is missing
