"""Commands for the user to copy."""

import os
import shlex
import shutil
import subprocess
import sys
from pathlib import Path


def as_typed(*arguments: str) -> str:
    """The arguments, quoted for this system's shell."""
    return subprocess.list2cmdline(arguments) if os.name == "nt" else shlex.join(arguments)


def python_command(*arguments: str) -> str:
    """A command that runs this very Python, whichever environment the user's shell has activated."""
    on_the_path = shutil.which("python")
    is_this_one = on_the_path is not None and Path(on_the_path).parent == Path(sys.executable).parent
    command = as_typed("python" if is_this_one else sys.executable, *arguments)
    return f"{command}  (in PowerShell, put & in front)" if command.startswith('"') else command
