"""A real PostgreSQL, a real MySQL and a real S3 server, on loopback, that a test can stop and start."""

import json
import os
import shutil
import signal
import subprocess
import tempfile
from datetime import timedelta
from pathlib import Path

import psycopg
import pymysql
from obstore.exceptions import BaseError
from obstore.store import S3Store

from tests.support.outside import eventually, free_port, program

PASSWORD = "s3cret/p@ss"


class Server:
    """Use as a context manager."""

    stop_signal = signal.SIGKILL

    def __enter__(self):
        # Not under pytest's folder, which only its owner may enter.
        self.folder, self.port, self.process = Path(tempfile.mkdtemp()), free_port(), None
        try:
            self.prepare()
            self.start()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        self.stop()
        shutil.rmtree(self.folder)

    def launch(self, *command, **options):
        with (self.folder / "log").open("w") as log:
            self.process = subprocess.Popen(command, stdout=log, stderr=log, cwd=self.folder, **options)
        eventually(lambda: self._alive() and self.answers())

    def stop(self):
        if self.process:
            self.process.send_signal(self.stop_signal)
            self.process.wait()

    def _alive(self):
        assert self.process.poll() is None, (self.folder / "log").read_text()
        return True


class Postgres(Server):
    stop_signal = signal.SIGINT

    def prepare(self):
        self._user = {"user": "nobody"} if os.geteuid() == 0 else {}  # It refuses to run as root.
        (self.folder / "password").write_text(PASSWORD)
        if self._user:
            shutil.chown(self.folder, **self._user)
        flags = ["--username=watcher", "--pwfile=password", "--auth=scram-sha-256", "--no-sync", "--no-locale"]
        command = [program("initdb"), "--encoding=UTF8", *flags, "data"]
        subprocess.run(command, cwd=self.folder, check=True, stdout=subprocess.DEVNULL, **self._user)

    def start(self):
        flags = ["-h", "127.0.0.1", "-p", str(self.port), "-k", "", "-F", "-c", "timezone=Europe/Helsinki"]
        self.launch(program("postgres"), "-D", "data", *flags, **self._user)

    def url(self, password="s3cret%2Fp%40ss"):
        return f"postgresql://watcher:{password}@127.0.0.1:{self.port}/postgres"

    def connect(self, autocommit=True):
        return psycopg.connect(self.url(), autocommit=autocommit)

    def answers(self):
        try:
            self.connect().close()
        except psycopg.OperationalError:
            return False
        return True


class MySql(Server):
    """Its zone is that of Helsinki, where 03:00 to 04:00 came twice on 25 October 2026."""

    def prepare(self):
        self._command = [program("mysqld"), "--no-defaults", f"--datadir={self.folder}/data", "--skip-log-bin"]
        self._command += ["--innodb-redo-log-capacity=8M", "--innodb-flush-method=nosync", "--innodb-doublewrite=off"]
        self._command += ["--innodb-flush-log-at-trx-commit=0", "--performance-schema=off"]
        self._command += ["--user=root"] * (os.geteuid() == 0)
        subprocess.run([*self._command, "--initialize-insecure"], check=True, capture_output=True)

    def start(self):
        flags = ["--bind-address=127.0.0.1", f"--port={self.port}", f"--socket={self.folder}/sock", "--mysqlx=off"]
        self.launch(*self._command, *flags, env=os.environ | {"TZ": "EET-2EEST,M3.5.0/3,M10.5.0/4"})

    def url(self):
        return f"mysql+pymysql://root@127.0.0.1:{self.port}/sys"

    def connect(self):
        return pymysql.connect(host="127.0.0.1", port=self.port, user="root", database="sys", autocommit=True)

    def answers(self):
        try:
            self.connect().close()
        except pymysql.OperationalError:
            return False
        return True


class S3(Server):
    """SeaweedFS, with the bucket `data`. A test's first write waits 13 seconds for it to warm up."""

    def prepare(self):
        self._ports = {}
        keys = [{"accessKey": "watcher", "secretKey": PASSWORD}]
        identity = {"name": "watcher", "credentials": keys, "actions": ["Admin", "Read", "Write", "List"]}
        (self.folder / "s3.json").write_text(json.dumps({"identities": [identity]}))
        self.environment = {
            "AWS_ENDPOINT_URL": f"http://127.0.0.1:{self.port}",
            "AWS_ACCESS_KEY_ID": "watcher",
            "AWS_SECRET_ACCESS_KEY": PASSWORD,
            "AWS_REGION": "us-east-1",
            "AWS_EC2_METADATA_DISABLED": "true",
            "NO_PROXY": "127.0.0.1",
        }
        self.bucket = S3Store(
            "data",
            endpoint=self.environment["AWS_ENDPOINT_URL"],
            access_key_id="watcher",
            secret_access_key=PASSWORD,
            client_options={"allow_http": True},
            retry_config={"max_retries": 0, "retry_timeout": timedelta(seconds=10)},
        )

    def start(self):
        ports = ("master.port", "master.port.grpc", "volume.port", "volume.port.grpc", "filer.port", "filer.port.grpc")
        self._ports = {name: free_port() for name in (*ports, "s3.port.grpc")}
        self.launch(
            *(program("weed"), "server", "-dir=.", "-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-master.telemetry=false"),
            *(f"-{name}={port}" for name, port in self._ports.items()),
            *("-master.peers=none", "-master.volumeSizeLimitMB=64", "-volume.max=20", "-volume.minFreeSpace=0"),
            *("-s3", f"-s3.port={self.port}", "-s3.port.iceberg=0", "-s3.config=s3.json"),
            *(f"-{part}.localSocket={self.folder}/{part}.sock" for part in ("filer", "s3")),
        )

    def stop(self):
        super().stop()
        for port in self._ports.values():
            for socket in Path("/tmp").glob(f"seaweedfs-*-grpc-{port}.sock"):  # No flag moves these.
                socket.unlink()

    def answers(self):
        try:
            self.bucket.put("ready", b"1")  # An admin's first write makes the bucket.
        except (BaseError, OSError):
            return False
        return True
