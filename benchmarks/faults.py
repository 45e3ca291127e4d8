"""The whole fault harness: 200 kills, reboots, full disks and simultaneous launches.

python -m benchmarks.faults [SEED]
"""

import subprocess
import sys

from tests.scheduler.faults import command

if __name__ == "__main__":
    sys.exit(subprocess.call(command(200, [*sys.argv, "0"][1])))
