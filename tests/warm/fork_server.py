"""Saves each worker and `in_subprocess` call the five seconds that importing torch and transformers takes.

One server for each pytest process has imported them. When evalcore starts such a child, `startup/sitecustomize.py`
stops it before it imports anything, and sends the server its arguments, environment and open pipes. The server forks,
and the fork does the work. The child stays as a stand-in: it passes signals on, ends as the fork ends, and takes the
fork along when it is killed. So every test still gets a new process, and nothing that one test does reaches another.

A child starts the ordinary way if the server's libraries were imported under other variables than its own, and in a
test that asks for the `cold_starts` fixture.
"""

import gc
import json
import os
import runpy
import select
import socket
import subprocess
import sys
import tempfile
from contextlib import contextmanager, suppress
from pathlib import Path
from unittest import mock

from evalcore.system.processes import child_environment, die_with_parent

SOCKET_VARIABLE = "EVALCORE_TEST_FORK_SERVER"
READ_AT_IMPORT = ("HF_", "HUGGING", "TRANSFORMERS_", "TORCH_", "PYTORCH_", "CUDA_", "OMP_", "XDG_", "HOME", "TMPDIR")


@contextmanager
def running():
    """Starts the server, and has this process's descendants use it."""
    startup = str(Path(__file__).with_name("startup"))
    search_path = os.pathsep.join(filter(None, [startup, os.environ.get("PYTHONPATH")]))
    with tempfile.TemporaryDirectory() as folder, socket.socket(socket.AF_UNIX) as listener:
        listener.bind(f"{folder}/socket")
        listener.listen()
        with mock.patch.dict(os.environ, {"PYTHONPATH": search_path, SOCKET_VARIABLE: listener.getsockname()}):
            command = [sys.executable, "-P", __file__, str(listener.fileno())]
            server = subprocess.Popen(command, pass_fds=[listener.fileno()], env=child_environment())
            yield
        server.kill()
        server.wait()


def library_variables(environment):
    return {name: value for name, value in environment.items() if name.startswith(READ_AT_IMPORT)}


def import_libraries():
    gc.disable()
    import evalcore.pretraining.training.run
    import evalcore.runners.transformer  # noqa: F401

    # Each fork imports evalcore again, because some modules read their EVALCORE_ variables when they are imported.
    for name in [name for name in sys.modules if name.partition(".")[0] == "evalcore"]:
        del sys.modules[name]
    gc.freeze()
    gc.enable()


def serve(listener):
    """Returns only in a fork, with the request that it is to carry out."""
    own_variables = library_variables(os.environ)
    while True:
        connection, _ = listener.accept()
        with connection, connection.makefile("rb") as lines, suppress(OSError, ValueError):  # The stand-in was killed.
            _, pipes, _, _ = socket.recv_fds(connection, 1, 3)
            try:
                request = json.loads(lines.readline())
                if library_variables(request["environment"]) == own_variables:
                    if "torch" not in sys.modules:
                        import_libraries()
                    if os.fork() == 0:
                        listener.close()
                        supervise(connection, pipes)
                        return request
            finally:
                for pipe in pipes:
                    os.close(pipe)
        with suppress(ChildProcessError):
            while os.waitpid(-1, os.WNOHANG)[0]:
                pass


def supervise(connection, pipes):
    """Forks once more, and returns in that fork. This process stays to tell the stand-in how the fork ended."""
    if (worker := os.fork()) == 0:
        for number, pipe in enumerate(pipes):
            os.dup2(pipe, number)
        return
    try:
        for pipe in pipes:
            os.close(pipe)
        connection.sendall(f"{worker}\n".encode())
        ended = os.pidfd_open(worker)
        if ended in select.select([ended, connection], [], [])[0]:
            connection.sendall(f"{os.waitstatus_to_exitcode(os.waitpid(worker, 0)[1])}\n".encode())
    finally:
        os._exit(0)  # The fork dies with its parent, as every child of evalcore does.


if __name__ == "__main__":
    die_with_parent()
    request = serve(socket.socket(fileno=int(sys.argv[1])))
    die_with_parent()
    os.environ.clear()
    os.environ.update(request["environment"])
    os.chdir(request["folder"])
    sys.path[:], sys.argv[:] = request["path"], request["arguments"]
    runpy.run_module(sys.argv[0], run_name="__main__", alter_sys=True)
