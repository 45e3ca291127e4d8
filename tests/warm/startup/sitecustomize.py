"""Turns a worker or an `in_subprocess` call into a stand-in for a fork. `../fork_server.py` explains.

Python imports this at every start during the tests, so it imports little until it knows that it is needed.
"""

import os
import sys


def wants_a_fork(arguments):
    is_call = arguments[:1] == ["evalcore.system.processes"]
    is_worker = arguments[:2] == ["evalcore.executors.channel", "evalcore.executors.worker:serve"]
    return (is_call or is_worker) and os.environ.get("EVALCORE_DEVICE") == "cpu"


def stand_in(address, arguments):
    """Returns only if the server declines."""
    import ctypes
    import json
    import signal
    import socket

    ctypes.CDLL(None).prctl(1, signal.SIGKILL)  # die_with_parent(), without importing evalcore
    request = {"arguments": arguments, "environment": dict(os.environ), "folder": os.getcwd(), "path": sys.path}  # noqa: PTH109
    with socket.socket(socket.AF_UNIX) as server, server.makefile("rb") as replies:
        server.connect(address)
        socket.send_fds(server, [b"."], [0, 1, 2])
        server.sendall(json.dumps(request).encode() + b"\n")
        if not (fork := replies.readline()):
            return
        passed_on = (signal.SIGUSR1, signal.SIGTERM, signal.SIGINT)
        for number in passed_on:
            signal.signal(number, lambda number, _: os.kill(int(fork), number))
        exit_code = int(replies.readline() or 1)
    if exit_code < 0:
        for number in passed_on:
            signal.signal(number, signal.SIG_DFL)
        os.kill(os.getpid(), -exit_code)
    os._exit(exit_code)


# evalcore starts its children as `python -P -m MODULE ARGUMENTS`.
if (address := os.environ.get("EVALCORE_TEST_FORK_SERVER")) and wants_a_fork(sys.orig_argv[3:]):
    stand_in(address, sys.orig_argv[3:])
