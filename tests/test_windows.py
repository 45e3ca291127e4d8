"""What can be tried of Windows on another system."""

import subprocess
import sys

WITHOUT_POSIX = """
import os, pkgutil, signal

import datasets, pandas, psutil, streamlit, torch, transformers  # They have their own code for Windows.

for name in ("SIGUSR1", "SIGUSR2", "SIGKILL", "SIGHUP", "SIGCHLD", "SIGALRM", "SIGPIPE", "pthread_sigmask"):
    vars(signal).pop(name, None)
for name in ("getuid", "geteuid", "setsid", "killpg", "getpgid", "sched_getaffinity"):
    vars(os).pop(name, None)

import evalcore

for module in pkgutil.walk_packages(evalcore.__path__, "evalcore."):
    if not module.name.endswith("__main__"):
        __import__(module.name)
"""


def test_every_module_imports_without_the_signals_and_calls_that_windows_lacks():
    done = subprocess.run([sys.executable, "-c", WITHOUT_POSIX], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
