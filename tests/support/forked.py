"""Runs the `gateway` command in a fork of a process that has already imported the server.

That saves a second for each of over a hundred servers. Their workers start in the usual way.
"""

import multiprocessing
import os
import subprocess
import sys

import gateway.cli

FORKS = multiprocessing.get_context("forkserver")
FORKS.set_forkserver_preload(["gateway.cli", "gateway.api.server", "alembic.command"])


class ForkedCommand:
    """The part of Popen that the tests use."""

    def __init__(self, arguments, *, cwd, env, log):
        self._process = FORKS.Process(target=_run, args=(arguments, cwd, env, log))
        self._process.start()
        self.pid = self._process.pid
        self.terminate, self.kill = self._process.terminate, self._process.kill

    def poll(self):
        return self._process.exitcode

    def send_signal(self, number):
        os.kill(self.pid, number)

    def wait(self, timeout=None):
        self._process.join(timeout)
        if self.poll() is None:
            raise subprocess.TimeoutExpired("gateway", timeout)
        return self.poll()


def _run(arguments, cwd, env, log):
    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(env)
    sys.path[:0] = env["PYTHONPATH"].split(os.pathsep)
    with log.open("a") as output:
        for stream in (1, 2):
            os.dup2(output.fileno(), stream)
    gateway.cli.main(arguments)
