"""Running command lines in this process, on the made-up sample."""

import json
import shlex
import shutil
from typing import NamedTuple

import pytest

import alsoliked as al
from alsoliked.cli import run
from alsoliked.io.sample import write_sample


class Result(NamedTuple):
    code: int
    out: str
    err: str

    @property
    def json(self):
        assert self.code == 0, self.err
        return json.loads(self.out)

    @property
    def error(self):
        """The one line of a failure, which must print no results."""
        assert self.code != 0
        assert self.out == ""
        (line,) = [line for line in self.err.splitlines() if line.startswith("Error: ")]
        assert self.err.endswith(line + "\n")
        return line


@pytest.fixture(scope="session")
def sample_folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sample")
    ratings, movies = write_sample(folder)
    al.fit(ratings, "item-knn", items=movies).save(folder / "movies.model")
    return folder


@pytest.fixture
def cli(sample_folder, tmp_path, monkeypatch, capsys):
    """`cli("recommend movies.model --user 1")`, in a folder with ratings.csv, movies.csv and movies.model."""
    shutil.copytree(sample_folder, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)

    def call(line, *more):
        capsys.readouterr()
        code = run([*shlex.split(line), *map(str, more)])
        return Result(code, *capsys.readouterr())

    return call
