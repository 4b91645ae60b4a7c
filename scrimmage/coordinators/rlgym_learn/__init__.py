"""Games in rlgym-learn's processes."""

from importlib.util import find_spec

from scrimmage.core.errors import MissingPackageError
from scrimmage.core.packages import NO_RLGYM_LEARN

if find_spec("rlgym_learn") is None:
    raise MissingPackageError(f"This needs rlgym-learn, which is not installed. {NO_RLGYM_LEARN}")
