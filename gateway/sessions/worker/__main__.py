"""Starts a worker on the socket whose descriptor is its one argument."""

import ctypes
import signal
import socket
import sys

from gateway import logs
from gateway.sessions.worker.loop import Worker
from gateway.startup import begin_startup

SWITCH_SECONDS = 0.0002  # a step takes the GIL many times, and would wait 5 ms for it each time
PR_SET_PDEATHSIG = 1

if __name__ == "__main__":
    begin_startup()
    logs.start_logging()
    sys.setswitchinterval(SWITCH_SECONDS)
    if sys.platform == "linux":  # ends even a worker that is too stuck to see its socket close
        ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, signal.SIGKILL)
    Worker(socket.socket(fileno=int(sys.argv[1]))).run()
