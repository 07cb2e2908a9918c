"""The wheel holds the whole package, and runs away from the checkout."""

import json
import os
import subprocess
import sys
import zipfile
from importlib.util import find_spec
from pathlib import Path

import pytest

import alsoliked as al
from alsoliked.io.sample import write_sample

ROOT = Path(__file__).parent.parent


def output_of(*command, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dist")
    isolation = ["--no-isolation"] if find_spec("hatchling") else []
    output_of(sys.executable, "-m", "build", "--wheel", *isolation, "--outdir", folder, ROOT)
    (built,) = folder.glob("*.whl")
    return built


def test_wheel_is_pure_python_and_holds_every_file(wheel):
    assert wheel.name == f"alsoliked-{al.__version__}-py3-none-any.whl"
    source = {
        path.relative_to(ROOT / "src").as_posix()
        for path in (ROOT / "src" / "alsoliked").rglob("*")
        if path.is_file() and "__pycache__" not in path.parts and not path.name.startswith(".")
    }
    with zipfile.ZipFile(wheel) as archive:
        names = set(archive.namelist())
    assert {name for name in names if name.startswith("alsoliked/")} == source
    assert {"alsoliked/py.typed", f"alsoliked-{al.__version__}.dist-info/licenses/LICENSE"} <= names


def test_installed_wheel_trains_and_recommends(wheel, tmp_path):
    site = tmp_path / "site"
    output_of(sys.executable, "-m", "pip", "install", "--no-deps", "--no-index", "--target", site, wheel)
    away = {"cwd": tmp_path, "env": os.environ | {"PYTHONPATH": str(site)}}
    home = output_of(sys.executable, "-c", "import alsoliked; print(alsoliked.__file__)", **away)
    assert Path(home.strip()).is_relative_to(site)

    program = site / "bin" / "alsoliked"
    ratings, movies = write_sample(tmp_path)
    output_of(program, "train", ratings, "--items", movies, "-a", "popular", "-o", "m.model", **away)
    listed = json.loads(output_of(program, "recommend", "m.model", "--user", 1, "--format", "json", **away))
    assert [row["title"] for row in listed] == [r.title for r in al.load(tmp_path / "m.model").recommend(1)]
    assert len(listed) == 10
