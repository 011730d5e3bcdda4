"""A real PostgreSQL of the tests' own, which they can stop and start."""

import os
import shutil
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

from support import free_port


class Postgres:
    def __init__(self, folder):
        self._folder, self._port = folder, free_port()
        self.url = f"postgresql://credence@127.0.0.1:{self._port}/postgres"
        self._run("initdb", "--username=credence", "--auth=trust", "--no-sync")

    def start(self):
        self._run("pg_ctl", "start", "--wait", "--log=log", f"--options=-h 127.0.0.1 -p {self._port} -k ''")

    def stop(self):
        self._run("pg_ctl", "stop", "--mode=immediate")

    def _run(self, program, *options):
        # Debian keeps the server's programs off the path, and they refuse to run as root.
        path = os.pathsep.join([os.environ["PATH"], *map(str, Path("/usr/lib/postgresql").glob("*/bin"))])
        command = [shutil.which(program, path=path), "--pgdata=data", *options]
        user = "nobody" if os.geteuid() == 0 else None
        subprocess.run(command, cwd=self._folder, user=user, check=True, stdout=subprocess.DEVNULL)


@contextmanager
def running_postgres():
    with tempfile.TemporaryDirectory() as folder:
        if os.geteuid() == 0:
            shutil.chown(folder, "nobody")
        server = Postgres(folder)
        server.start()
        try:
            yield server
        finally:
            server.stop()
