"""Where PySpark or Java is missing, the command says what to install. None of this starts a JVM."""

import subprocess
import sys

import pytest

import alsoliked as al
import alsoliked.spark
from alsoliked.cli import run

TRAIN = ["spark", "train", "ratings.csv", "-o", "model_dir"]
each_command = pytest.mark.parametrize(
    "command",
    [TRAIN, ["spark", "recommend", "m", "--all", "-o", "l"], ["spark", "export", "m", "-o", "i.model"]],
)


@each_command
def test_without_pyspark(command, monkeypatch, capsys):
    monkeypatch.setattr(alsoliked.spark, "find_spec", lambda name: None)
    assert run(command) == 1
    assert "pip install 'alsoliked[spark]'" in capsys.readouterr().err
    with pytest.raises(al.AlsoLikedError, match="not installed"):
        al.spark.fit("ratings.csv")


@each_command
def test_with_only_the_client_of_spark_connect(command, monkeypatch, capsys):
    monkeypatch.setattr(alsoliked.spark, "find_spec", lambda name: name != "pyspark.core")
    assert run(command) == 1
    assert "pip uninstall pyspark-client" in capsys.readouterr().err
    for name in al.spark.__all__:
        with pytest.raises(al.AlsoLikedError, match="pip uninstall pyspark-client"):
            getattr(al.spark, name)


@pytest.fixture
def no_session(monkeypatch):
    pyspark = pytest.importorskip("pyspark", reason="PySpark is not installed")
    monkeypatch.setattr(pyspark.SparkContext, "_gateway", None)
    monkeypatch.setattr(pyspark.SparkContext, "_active_spark_context", None)


@each_command
@pytest.mark.parametrize(
    ("options", "variables"),
    [
        (["--master", "sc://localhost"], {}),
        (["--conf", "spark.remote=local"], {}),
        (["--conf", "spark.api.mode=connect"], {}),
        ([], {"SPARK_REMOTE": "local"}),
        ([], {"SPARK_CONNECT_MODE_ENABLED": "1"}),
    ],
)
def test_asking_for_spark_connect(no_session, command, options, variables, monkeypatch, tmp_path, capsys):
    for name, value in (variables | {"JAVA_HOME": str(tmp_path)}).items():  # so that nothing can start
        monkeypatch.setenv(name, value)
    assert run([*command, *options]) == 1
    assert "does not run over Spark Connect" in capsys.readouterr().err


def test_loading_with_a_session_that_has_no_driver(no_session):
    with pytest.raises(al.AlsoLikedError, match="does not run over Spark Connect"):
        al.spark.load("model_dir", spark=object())


def test_the_help_needs_no_pyspark():
    code = "import sys; sys.modules['pyspark'] = None; from alsoliked.cli import main; main()"
    done = subprocess.run(
        [sys.executable, "-c", code, "spark", "train", "--help"], capture_output=True, text=True
    )
    assert (done.returncode, done.stderr) == (0, "")
    assert "--master" in done.stdout


def test_without_java(no_session, monkeypatch, tmp_path, capsys):
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.delenv("JAVA_HOME", raising=False)
    assert run(TRAIN) == 1
    assert "Spark needs Java, and none was found; install Java 17" in capsys.readouterr().err


@pytest.mark.parametrize(
    "words", [["recommend", "m", "-o", "l"], ["recommend", "m", "--all", "--sep", ";", "-o", "l"]]
)
def test_options_that_do_not_go_together(words):
    assert run(["spark", *words]) == 2


@pytest.mark.parametrize(
    ("report", "line"),
    [
        (
            "Traceback:\n  File x\nalsoliked.errors.AlsoLikedError: a.csv is odd; mend it\n\tat org.x",
            "a.csv is odd; mend it",
        ),
        (
            "Traceback:\nModuleNotFoundError: No module named 'alsoliked'\n",
            "the executors' Python cannot import alsoliked",
        ),
        (
            "An error\n: org.SparkException: Job aborted\nCaused by: java.lang.OutOfMemoryError: heap",
            "Spark ran out of memory",
        ),
        (
            "An error\n: org.SparkException: Job aborted\n\tat x\nCaused by: java.io.IOException: No space",
            "Spark failed: No space",
        ),
    ],
)
def test_a_failure_becomes_one_line(report, line):
    failures = pytest.importorskip("alsoliked.spark.runtime.failures", reason="PySpark is not installed")
    assert failures.one_line(report).startswith(line)
    assert "\n" not in failures.one_line(report)
