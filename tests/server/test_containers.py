"""The steps of the Containerfile and of compose.yaml, run without a container engine.

A folder stands in for the image's root, a fresh environment for its Python, and ports on loopback for the
services' names. Nothing here shows that the base images exist, or that the image's user may do its work.
"""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import sysconfig
import time
import tomllib
import venv
from contextlib import ExitStack, contextmanager
from pathlib import Path

import httpx
import pytest
import yaml

import alsoliked as al
from tests.io.servers import _free_port, connect, postgresql_port  # noqa: F401 - it is a fixture
from tests.server.patience import PATIENCE, wait_until
from tests.server.test_deployment import PAGE, running_nginx

ROOT = Path(__file__).parents[2]
STEPS = re.findall(r"^([A-Z]+) (.*)", (ROOT / "Containerfile").read_text().replace("\\\n", ""), re.MULTILINE)
COMPOSE = yaml.safe_load((ROOT / "compose.yaml").read_text())
DOTENV = dict(
    line.split("=", 1) for line in re.search(r"```dotenv\n(.*?)\n```", PAGE, re.DOTALL)[1].split("\n")
)

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the image is Linux")


class Image:
    """What the Containerfile's steps leave under `root`."""

    def __init__(self, root):
        self.root, self.settings = root, dict(STEPS)
        venv.create(root / "python", symlinks=True)
        (site,) = root.glob("python/lib/*/site-packages")
        (site / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
        self.environment = {"PATH": f"{root}/python/bin:/usr/sbin:/usr/bin:/bin"}
        for instruction, argument in STEPS:
            self._follow(instruction, self.under_root(argument))

    def under_root(self, text):
        return re.sub(r"/(opt|var)/", lambda folder: f"{self.root}{folder[0]}", text)

    def _follow(self, instruction, argument):
        match instruction, shlex.split(argument):
            case "COPY", [*sources, target]:
                Path(target).mkdir(parents=True, exist_ok=True)
                for source in (ROOT / each for each in sources):
                    if source.is_dir():
                        skipped = shutil.ignore_patterns("__pycache__")
                        shutil.copytree(source, target, ignore=skipped, dirs_exist_ok=True)
                    else:
                        shutil.copy(source, target)
            case "RUN", ["useradd", *options]:
                self._add_user(options)
            case "RUN", _:
                # pip fetches nothing, so it fails if the extras need what this environment lacks.
                offline = {"PIP_NO_INDEX": "1", "PIP_NO_BUILD_ISOLATION": "false", "PIP_COMPILE": "false"}
                subprocess.run(argument, shell=True, check=True, env=self.environment | offline)
            case "ENV", pairs:
                self.environment |= dict(pair.split("=", 1) for pair in pairs)
            case "WORKDIR", [folder]:
                self.folder = Path(folder)
                self.folder.mkdir(parents=True, exist_ok=True)
            case _:
                assert instruction in ("FROM", "USER", "VOLUME", "EXPOSE", "HEALTHCHECK", "ENTRYPOINT")

    def _add_user(self, options):
        """Add the user to the image's own /etc, and not to this machine's. Only root can."""
        if os.geteuid() == 0:
            for folder in ("etc", "var/lib"):
                (self.root / folder).mkdir(parents=True)
            for name in ("passwd", "group"):
                (self.root / "etc" / name).touch()
            options = [each.removeprefix(str(self.root)) for each in options]
            command = ["useradd", "--prefix", self.root, "--no-log-init", *options]
            subprocess.run(command, check=True, env=self.environment)
            assert Path(self.under_root(self.settings["WORKDIR"])).stat().st_uid == int(self.settings["USER"])

    def is_healthy(self, port):
        check = self.settings["HEALTHCHECK"].partition("CMD")[2].replace(self.settings["EXPOSE"], str(port))
        return subprocess.run(json.loads(check), env=self.environment, capture_output=True).returncode == 0

    @contextmanager
    def running(self, arguments, environment, port):
        """Start the entry point, and wait until the health check passes."""
        assert not self.is_healthy(port)
        command, deadline = json.loads(self.settings["ENTRYPOINT"]) + arguments, time.monotonic() + PATIENCE
        with subprocess.Popen(command, cwd=self.folder, env=self.environment | environment) as process:
            try:
                while not self.is_healthy(port):
                    assert process.poll() is None and time.monotonic() < deadline
                    time.sleep(0.5)
                yield process
            finally:
                process.terminate()


def filled_in(text, variables):
    """`text` as Compose reads it: ${NAME:?why} is a variable that must be set, and $$ is a dollar."""
    return re.sub(r"\$\$|\$\{(\w+):\?.*?\}", lambda found: variables[found[1]] if found[1] else "$", text)


def environment_of(service, variables):
    listed = COMPOSE["services"][service]["environment"]
    passed_on = {name: variables[name] for name in listed if listed[name] is None and name in variables}
    return passed_on | {name: filled_in(value, variables) for name, value in listed.items() if value}


def test_the_files_hold_no_secret_and_the_user_is_not_root():
    assert int(dict(STEPS)["USER"]) > 0
    for service in COMPOSE["services"].values():
        for name, value in service.get("environment", {}).items():
            assert not re.search("KEY|PASSWORD", name) or value is None or value.startswith("${")


def test_the_image_installs_extras_that_exist():
    """pip only warns of an unknown one, and the borrowed packages would hide the gap."""
    extras = re.search(r"\[(.*)\]", next(step for _, step in STEPS if "pip install" in step))[1].split(",")
    project = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    needed = " ".join(each for extra in extras for each in project["optional-dependencies"][extra])
    assert "obstore" in needed and "psycopg" in needed


def test_two_hosts_of_the_image_share_events_behind_nginx(
    postgresql_port,  # noqa: F811
    object_store,
    nginx_path,
    sample_files,
    tmp_path,
):
    al.fit(sample_files[0], "popular").save(tmp_path / "shop.model")
    object_store.bucket.put("shop.model", tmp_path / "shop.model")
    image, variables = Image(tmp_path / "image"), DOTENV | object_store.environment
    login = environment_of("db", variables)
    with connect("postgresql", postgresql_port) as db:
        db.execute("CREATE USER {POSTGRES_USER} PASSWORD '{POSTGRES_PASSWORD}'".format_map(login))
        db.execute("CREATE DATABASE {POSTGRES_DB} OWNER {POSTGRES_USER}".format_map(login))

    nginx, hosts = filled_in(COMPOSE["configs"]["nginx"]["content"], variables), {}
    with ExitStack() as running:
        for name in COMPOSE["services"]["nginx"]["depends_on"]:
            port, command = (
                _free_port(),
                filled_in(shlex.join(COMPOSE["services"][name]["command"]), variables),
            )
            command = command.replace("0.0.0.0", "127.0.0.1").replace("--port=8000", f"--port={port}")
            command = command.replace("@db:5432", f"@127.0.0.1:{postgresql_port}")
            host = image.running(shlex.split(command), environment_of(name, variables), port)
            hosts[port], nginx = (
                running.enter_context(host),
                nginx.replace(f"{name}:8000", f"127.0.0.1:{port}"),
            )
        assert len(hosts) == 2 and any(Path(image.environment["NUMBA_CACHE_DIR"]).rglob("*.nbc"))

        port = _free_port()
        nginx = nginx.replace("listen 80;", f"listen 127.0.0.1:{port};")
        running.enter_context(running_nginx(nginx_path, tmp_path, nginx, port))
        http = httpx.Client(base_url=f"http://127.0.0.1:{port}", trust_env=False, timeout=PATIENCE)
        running.enter_context(http)
        assert http.get("/v1/model").status_code == 401
        http.headers["Authorization"] = f"Bearer {DOTENV['ALSOLIKED_API_KEY']}"

        # nginx takes the hosts in turn, so the second knows of the event that the first has stored.
        event = [{"id": "once", "user": "a/b", "item": 9, "value": 5}]
        assert [http.post("/v1/events", json=event).json()["stored"] for _ in hosts] == [1, 0]
        first, _ = hosts.values()
        first.terminate()
        assert first.wait(PATIENCE) == 0
        for _ in hosts:
            wait_until(lambda: http.get("/v1/users/a%2Fb/history").json()["total"] == 1)
