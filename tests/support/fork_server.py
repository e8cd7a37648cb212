"""The program behind `forks.Forks`. It imports the libraries once, and each fork of it becomes a Python command."""

import gc
import os
import runpy
import sys
import tempfile
from contextlib import suppress
from importlib import import_module
from multiprocessing.connection import Connection
from pathlib import Path

# Nothing of ours, which each fork imports for itself. Nor more of Celery's worker, which an app may patch first.
LIBRARIES = """
    celery.bin.celery celery.backends.redis kombu.transport.redis
    fastapi jsonpath jsonschema msgspec psutil pydantic_settings requests ruamel.yaml uvicorn
    rich.console rich.live rich.table rich.tree typer
"""


def serve(line):
    """Answer until the tests end. Only a fork returns, with its orders."""
    with line, suppress(EOFError, ConnectionError):
        while True:
            number, verb, subject = line.recv()
            if verb == "poll":
                has_ended, status = os.waitpid(subject, os.WNOHANG)
                line.send((number, os.waitstatus_to_exitcode(status) if has_ended else None))
            elif pid := os.fork():
                with suppress(OSError):  # the fork may have been the quicker
                    os.setpgid(pid, pid)
                line.send((number, pid))
            else:
                os.setpgid(0, 0)
                return subject
    sys.exit()


def become(command, cwd, env, streams):
    for number, path in enumerate(streams):
        opened = os.open(path, os.O_WRONLY | os.O_APPEND if number else os.O_RDONLY)
        os.dup2(opened, number)
        os.close(opened)
    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(env)
    tempfile.tempdir = None
    if command[1:2] == ["-m"]:
        sys.argv = command[2:]
        sys.path.insert(0, str(Path.cwd()))
        runpy.run_module(command[2], run_name="__main__", alter_sys=True)
    else:
        sys.argv = command
        sys.path.insert(0, str(Path(command[0]).parent))
        runpy.run_path(command[0], run_name="__main__")


if __name__ == "__main__":
    gc.disable()
    for library in LIBRARIES.split():
        import_module(library)
    gc.freeze()
    gc.enable()
    become(*serve(Connection(int(sys.argv[1]))))
