"""Runs the services of docker-compose.yml as processes, with the file's own commands, variables and health checks.

A folder stands for each volume. Each service has two loopback addresses, for its container's own and for its network's.
"""

import json
import os
import random
import re
import shlex
import shutil
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

from numba import config as numba_config

from tests import postgres, s3
from tests.programs import needed
from tests.service import wait_until

ROOT = Path(__file__).parents[2]


def model(*options, **variables):
    """The file as Compose reads it."""
    program = needed(shutil.which("docker-compose"), "`docker-compose` on PATH, from conda-forge")
    command = [program, "--env-file", os.devnull, "--file", ROOT / "docker-compose.yml", *options, "config"]
    ended = subprocess.run([*command, "--format=json"], env=os.environ | variables, capture_output=True, text=True)
    assert (ended.returncode, ended.stderr) == (0, "")
    return json.loads(ended.stdout.replace("$$", "$"))


def image_variables():
    """Those that the Dockerfile sets in both images."""
    line = re.findall(r"^ENV (.*)", (ROOT / "Dockerfile").read_text(), re.MULTILINE)[-1]
    return dict(pair.split("=") for pair in shlex.split(line) if not pair.startswith("PATH="))


def _seconds(duration):
    return sum(int(count) * {"m": 60, "s": 1}[unit] for count, unit in re.findall(r"(\d+)([ms])", duration))


class Stack:
    def __init__(self, folder, **variables):
        needed(shutil.which("weed"), "`weed` on PATH, from conda-forge's seaweedfs")
        needed(shutil.which("wget"), "`apt install wget`")
        self._postgres = needed(postgres.binaries(), "`apt install postgresql`")
        self.services, self.processes, self._folder = model(**variables)["services"], {}, folder
        network = f"127.{random.SystemRandom().randrange(1, 255)}.{random.SystemRandom().randrange(1, 255)}"
        self.address = {name: f"{network}.{1 + number}" for number, name in enumerate(self.services)}
        self._own = {name: f"{network}.{101 + number}" for number, name in enumerate(self.services)}
        folder.chmod(0o755)

    def volume(self, name):
        (folder := self._folder / "volumes" / name).mkdir(parents=True, exist_ok=True)
        return folder

    def _place(self, name, text):
        """The text as it must be outside the service's container."""
        for mount in self.services[name]["volumes"]:
            if not (link := self._folder / name / mount["target"][1:]).is_symlink():
                link.parent.mkdir(parents=True, exist_ok=True)
                link.symlink_to(self.volume(mount["source"]))
        text = re.sub(r"(?<![^= ])(?=/(run|var|data)\b)", str(self._folder / name), text)
        text = text.replace("127.0.0.1", self._own[name]).replace("0.0.0.0", self.address[name])
        return re.sub(rf"\b({'|'.join(self.services)})(?=:\d)", lambda host: self.address[host[1]], text)

    def _options(self, name):
        service = self.services[name]
        given = (image_variables() if "build" in service else {}) | service.get("environment", {})
        variables = {key: self._place(name, value) for key, value in given.items()}
        if "NUMBA_CACHE_DIR" in variables and not (kernels := Path(variables["NUMBA_CACHE_DIR"])).exists():
            kernels.symlink_to(Path(numba_config.CACHE_DIR).parent)  # as after a first start, which takes a minute
        path = os.pathsep.join(map(str, (Path(sys.executable).parent, self._postgres, os.environ["PATH"])))
        return {"env": variables | {"PATH": path, "PYTHONPATH": str(ROOT)}, "cwd": self._folder}

    def execute(self, name, *command, **options):
        """As `docker compose exec`."""
        command = [self._place(name, word) for word in command]
        ended = subprocess.run(command, capture_output=True, timeout=300, **self._options(name), **options)
        assert ended.returncode == 0, ended.stderr.decode()
        return ended.stdout

    def run(self, name, *command, **options):
        """As `docker compose run`."""
        self.up(*self.services[name].get("depends_on", ()))
        return self.execute(name, *self.services[name].get("entrypoint") or (), *command, **options)

    def _as_the_postgres_image_does(self, options):
        data, variables = self.volume("postgres"), options["env"]
        assert Path(self._place("postgres", "/var/lib/postgresql/data")).resolve() == data.resolve()
        if os.geteuid() == 0:
            shutil.chown(data, options.setdefault("user", "postgres"))
        variables["PGDATA"] = str(data)
        if not (data / "PG_VERSION").exists():
            user, more = variables["POSTGRES_USER"], variables["POSTGRES_INITDB_ARGS"].split()
            secured = f"--pwfile={variables['POSTGRES_PASSWORD_FILE']}", "--auth=scram-sha-256"
            quiet = options | {"check": True, "stdout": subprocess.DEVNULL, "text": True}
            subprocess.run(["initdb", f"--username={user}", *secured, "--encoding=UTF8", "--no-sync", *more], **quiet)
            subprocess.run(["postgres", "--single", "postgres"], input=f"CREATE DATABASE {user}", **quiet)
        return ["postgres", "-h", self.address["postgres"], "-k", ""]

    def _start(self, name):
        service, options = self.services[name], self._options(name)
        words = [self._place(name, word) for word in (service.get("entrypoint") or []) + (service["command"] or [])]
        if name == "postgres":
            words = self._as_the_postgres_image_does(options) + words
        elif name == "s3":
            words = ["weed", "-logtostderr=true", *words]
        with (self._folder / f"{name}.log").open("a") as log:
            self.processes[name] = subprocess.Popen(words, stdout=log, stderr=log, process_group=0, **options)

    def log(self, name):
        return (self._folder / f"{name}.log").read_text()

    def _is_healthy(self, name):
        time.sleep(0.5)
        assert self.processes[name].poll() is None, self.log(name)
        kind, *words = self.services[name]["healthcheck"]["test"]
        assert kind == "CMD"
        command = [self._place(name, word.replace("127.0.0.1", "0.0.0.0")) for word in words]
        return subprocess.run(command, capture_output=True, **self._options(name)).returncode == 0

    def up(self, *names):
        """As `docker compose up --wait`."""
        names = [name for name in names if name in self.services and name not in self.processes]
        for name in names:
            self.up(*self.services[name].get("depends_on", ()))
        for name in names:
            self._start(name)
        for name in names:
            if check := self.services[name].get("healthcheck"):
                time.sleep(0 if "start_period" in check else _seconds(check["interval"]))
                wait_until(lambda name=name: self._is_healthy(name))
            else:
                assert self.processes[name].wait(300) == 0, self.log(name)

    def stop(self, *names):
        """The exit statuses. Each must end within its grace."""
        for name in names:
            self.processes[name].send_signal(signal.SIGINT if name == "postgres" else signal.SIGTERM)
        graces = {name: _seconds(self.services[name]["stop_grace_period"]) for name in names}
        statuses = [self.processes[name].wait(graces[name]) for name in names]
        self.kill(*names)
        return statuses

    def kill(self, *names):
        for name in names:
            process = self.processes.pop(name)
            if name == "postgres" and process.poll() is None:  # its children have groups of their own
                process.send_signal(signal.SIGQUIT)
                process.wait()
            if "healthcheck" in self.services[name] or process.poll() is None:
                with suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)
            process.wait()

    def close(self):
        """As `docker compose down --volumes`."""
        if "s3" in self.processes:
            s3.remove_sockets([8333, 8888, 18080, 18333, 18888, 19333])
        self.kill(*self.processes)
        shutil.rmtree(self._folder / "volumes", ignore_errors=True)
        for name in self.services:
            shutil.rmtree(self._folder / name, ignore_errors=True)
