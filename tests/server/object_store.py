"""An S3-compatible server of the tests' own: `rclone serve s3`, on loopback, over a temporary folder."""

import os
import shutil
import signal
import socket
import subprocess
from contextlib import ExitStack, contextmanager

import pytest
from obstore.store import S3Store

from tests.io.servers import _free_port, _running, _wait_for

KEY_ID, SECRET_KEY = "made-up-key-id", "made-up-secret-key"


class ObjectStore:
    """It has one bucket, called models. `environment` leads a client to it."""

    def __init__(self, folder):
        (folder / "models").mkdir()
        self._folder, self._port, self._process = folder, _free_port(), ExitStack()
        endpoint = f"http://127.0.0.1:{self._port}"
        self.environment = {
            "AWS_ACCESS_KEY_ID": KEY_ID,
            "AWS_SECRET_ACCESS_KEY": SECRET_KEY,
            "AWS_REGION": "eu-west-1",
            "AWS_ENDPOINT_URL": endpoint,
        }

    @property
    def bucket(self):
        return S3Store("models", client_options={"allow_http": True})

    def start(self):
        command = ["rclone", "serve", "s3", self._folder, "--addr", f"127.0.0.1:{self._port}"]
        command += ["--auth-key", f"{KEY_ID},{SECRET_KEY}", "--config", os.devnull]
        self._process.enter_context(_running(command, {"stderr": subprocess.DEVNULL}, signal.SIGTERM))
        _wait_for(lambda: socket.create_connection(("127.0.0.1", self._port)), OSError)

    def stop(self):
        self._process.close()

    @contextmanager
    def down(self):
        self.stop()
        try:
            yield
        finally:
            self.start()


def leave_real_clouds_out(patch):
    for name in list(os.environ):
        if name.startswith(("AWS_", "AZURE_", "GOOGLE_")):
            patch.delenv(name)
    patch.setenv("NO_PROXY", "127.0.0.1")


@pytest.fixture(scope="module")
def object_store(tmp_path_factory):
    """A running store, which the environment's variables name."""
    # Debian's rclone is too old to serve S3, so .ci/run gets it through micromamba.
    if not (shutil.which("rclone") and b"s3" in subprocess.check_output(["rclone", "serve", "--help"])):
        is_required = os.environ.get("ALSOLIKED_REQUIRE_ALL") == "1" and shutil.which("micromamba")
        (pytest.fail if is_required else pytest.skip)("rclone 1.65 or newer is not installed")
    store = ObjectStore(tmp_path_factory.mktemp("store"))
    with pytest.MonkeyPatch.context() as patch:
        leave_real_clouds_out(patch)
        for name, value in store.environment.items():
            patch.setenv(name, value)
        try:
            store.start()
            yield store
        finally:
            store.stop()
