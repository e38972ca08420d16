"""Opens the store in a process that is killed at a chosen moment."""

import asyncio
import os
import signal
from pathlib import Path

from gateway.storage import migrations, released
from gateway.storage.database import Database


def open_until_killed(folder, url, moment):
    def die_after(function):
        def wrapped(*arguments, **options):
            function(*arguments, **options)
            os.kill(os.getpid(), signal.SIGKILL)

        return wrapped

    if moment == "migrating":
        migrations.upgrade = die_after(migrations.upgrade)
    elif moment == "copying":
        released._READERS["usage.sqlite3"] = die_after(released._usage)
    else:  # the counts are committed, and their file is still there
        unlink, die = Path.unlink, die_after(lambda: None)
        Path.unlink = lambda path, **rest: die() if "usage" in path.name else unlink(path, **rest)
    asyncio.run(Database(folder, url).open())
