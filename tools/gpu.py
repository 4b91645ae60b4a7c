"""On a machine with an NVIDIA card: the CUDA tests, and then the GPU benchmark, which gets this command's options."""

import subprocess
import sys


def main(*options):
    steps = (["scrimmage", "doctor"], ["pytest", "--cuda", "tests/gpu"], ["benchmarks.gpu", *options])
    sys.exit(max(subprocess.run([sys.executable, "-m", *step]).returncode for step in steps))


if __name__ == "__main__":
    main(*sys.argv[1:])
