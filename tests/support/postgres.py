"""A PostgreSQL of the tests' own, on loopback."""

import os
import shutil
import subprocess
import tempfile
from contextlib import contextmanager
from itertools import count
from pathlib import Path

import psycopg
import pytest

from benchmarks.serving import free_port


class Cluster:
    def __init__(self, programs, folder):
        self._programs, self._folder, self._names = programs, folder, count()
        self.port = free_port()

    def url(self, database="postgres"):
        return f"postgresql://tester:hunter2@127.0.0.1:{self.port}/{database}"

    def new_database(self):
        name = f"test{next(self._names)}"
        with psycopg.connect(self.url(), autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
        return self.url(name)

    def start(self):
        options = f"-p {self.port} -k '' -h 127.0.0.1 -F"
        self.run("pg_ctl", "start", "-o", options, "-l", self._folder / "log")

    def stop(self):
        self.run("pg_ctl", "stop", "-m", "fast")

    @contextmanager
    def down(self):
        self.stop()
        try:
            yield
        finally:
            self.start()

    def run(self, program, *arguments):
        user = "postgres" if os.geteuid() == 0 else None  # it refuses to run as root
        command = [self._programs / program, "-D", self._folder / "data", *arguments]
        subprocess.run(command, user=user, cwd=self._folder, check=True, stdout=subprocess.DEVNULL)


@contextmanager
def running_cluster():
    found = [*Path("/usr/lib/postgresql").glob("*/bin/initdb"), shutil.which("initdb")]
    if not found[0]:
        pytest.skip("needs PostgreSQL's initdb")
    with tempfile.TemporaryDirectory() as folder:
        if os.geteuid() == 0:
            shutil.chown(folder, "postgres")
        cluster = Cluster(Path(found[0]).parent, Path(folder))
        cluster.run(
            "initdb", "--no-sync", "-U", "tester", "-A", "trust", "-E", "UTF8", "--locale=C"
        )
        cluster.start()
        try:
            yield cluster
        finally:
            cluster.stop()
