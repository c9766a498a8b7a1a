"""A real PostgreSQL server for the tests, on loopback, from the programs on the PATH."""

import os
import shutil
import socket
import subprocess
import tempfile
from pathlib import Path
from urllib.parse import quote

import pytest

PASSWORD = "s3cr@t/hunter2"
on_both = pytest.mark.parametrize("location", ["sqlite", "postgresql"], indirect=True)
on_postgres = pytest.mark.parametrize("location", ["postgresql"], indirect=True)


def programs():
    """The folder of the first installation on the PATH that has pgvector, or None."""
    for initdb in filter(None, (shutil.which("initdb", path=folder) for folder in os.get_exec_path())):
        if (config := Path(initdb).resolve().with_name("pg_config")).exists():
            shared = subprocess.check_output([config, "--sharedir"], text=True).strip()
            if Path(shared, "extension/vector.control").exists():
                return config.parent
    return None


class Server:
    def __init__(self):
        self._programs = programs()
        self.folder = Path(tempfile.mkdtemp(prefix="babelens-postgres-"))
        self._user = "nobody" if os.geteuid() == 0 else None  # It refuses to run as root.
        if self._user:
            shutil.chown(self.folder, self._user)
        with socket.create_server(("127.0.0.1", 0)) as free:
            self.port = free.getsockname()[1]
        (self.folder / "password").write_text(PASSWORD)
        # A language's collation, as most servers have, orders text quite unlike SQLite.
        collation = ["--locale=C", "--locale-provider=icu", "--icu-locale=en", "--encoding=UTF8"]
        login = ["--username=babelens", "--pwfile=password", "--auth=scram-sha-256"]
        self._run("initdb", "--no-sync", *collation, *login)
        self.start()

    def url(self, database="postgres", user="babelens", password=PASSWORD):
        return f"postgresql://{user}:{quote(password, safe='')}@127.0.0.1:{self.port}/{database}"

    def sql(self, query, parameters=None, database="postgres"):
        import psycopg

        with psycopg.connect(self.url(database), autocommit=True) as session:
            cursor = session.execute(query, parameters)
            return cursor.fetchall() if cursor.description else None

    def start(self):
        options = f"-h 127.0.0.1 -p {self.port} -k '' -c fsync=off"
        self._run("pg_ctl", "start", "--log=log", "-o", options)

    def stop(self):
        self._run("pg_ctl", "stop", "--mode=fast")

    def _run(self, program, *arguments):
        command = [self._programs / program, "-D", "data", *arguments]
        subprocess.run(command, cwd=self.folder, user=self._user, stdout=subprocess.DEVNULL, check=True)
