"""Finding or starting a Spark session."""

import os
import re
import shutil
import sys
import tempfile
from collections.abc import Mapping
from pathlib import Path

from pyspark import SparkConf, SparkContext
from pyspark.errors import PySparkRuntimeError
from pyspark.java_gateway import launch_gateway
from pyspark.sql import SparkSession

from alsoliked.errors import AlsoLikedError
from alsoliked.machine import memory_limit
from alsoliked.spark.runtime.failures import one_line_errors

_LOOPBACK = "127.0.0.1"
_ON_THIS_MACHINE = {
    "spark.driver.host": _LOOPBACK,
    "spark.driver.bindAddress": _LOOPBACK,
    "spark.ui.enabled": "false",
}
_JAVA = "install Java 17 or later (on Debian: apt install openjdk-17-jre-headless), or set JAVA_HOME"
_NO_CONNECT = (
    "alsoliked does not run over Spark Connect, which has no RDDs or broadcasts; run the job with "
    "spark-submit or a master, without SPARK_REMOTE, spark.remote or spark.api.mode=connect"
)


def session(
    master: str | None = None, settings: Mapping[str, str] | None = None, *, show_log: bool = False
) -> SparkSession:
    """The session in force, else a new one.

    Args:
        master: The cluster's URL. By default, what spark-submit says, else local mode.
        settings: Spark's own settings, for a new session.
        show_log: Whether to show Spark's log.
    """
    if (running := running_session()) is not None:
        if master not in (None, running.sparkContext.master):
            raise AlsoLikedError(
                f"a Spark session is already running on {running.sparkContext.master}; "
                "stop it first, or leave the master out"
            )
        return running
    given = dict(settings or {}) | ({"spark.master": master} if master else {})
    if _asks_for_connect(given):
        raise AlsoLikedError(_NO_CONNECT)
    with one_line_errors():
        if SparkContext._gateway is None:
            _launch(given, show_log)
        conf = SparkConf().setAll(list(given.items()))
        if conf.get("spark.master", "local").startswith("local"):
            for name, value in _ON_THIS_MACHINE.items():
                conf.setIfMissing(name, value)
            os.environ.setdefault("PYSPARK_PYTHON", sys.executable)
        if conf.get("spark.app.name") in (None, "pyspark-shell"):
            conf.setAppName("alsoliked")
        return classic(SparkSession.builder.config(conf=conf).getOrCreate())


def running_session() -> SparkSession | None:
    """The session in force, if there is one."""
    if SparkContext._active_spark_context is None:
        return None
    return classic(SparkSession.getActiveSession() or SparkSession.builder.getOrCreate())


def classic(spark: object) -> SparkSession:
    """Return `spark` if it is a classic session, and raise an error if it is one of Spark Connect."""
    if not isinstance(spark, SparkSession):
        raise AlsoLikedError(_NO_CONNECT)
    return spark


def _asks_for_connect(settings: Mapping[str, str]) -> bool:
    """Whether these settings or the environment would make a new session one of Spark Connect."""
    return (
        "spark.remote" in settings
        or settings.get("spark.master", "").startswith("sc://")
        or settings.get("spark.api.mode", os.environ.get("SPARK_API_MODE", "")).lower() == "connect"
        or "SPARK_REMOTE" in os.environ
        or "SPARK_CONNECT_MODE_ENABLED" in os.environ  # PySpark sets it when it opens such a session
    )


def has_java() -> bool:
    """Whether Spark will find a Java program."""
    home = os.environ.get("JAVA_HOME")
    return shutil.which("java", path=Path(home, "bin") if home else None) is not None


def _launch(settings: dict[str, str], show_log: bool) -> None:
    """Start the JVM, or join spark-submit's. Only then can the settings in force be seen."""
    if "PYSPARK_GATEWAY_PORT" not in os.environ and not has_java():
        raise AlsoLikedError(f"Spark needs Java, and none was found; {_JAVA}")
    if settings.get("spark.master", "").startswith("local"):
        os.environ.setdefault("SPARK_LOCAL_IP", _LOOPBACK)
    # Spark's 1 GB is too little where the driver is also the executor. Any setting of the user's wins.
    os.environ.setdefault("SPARK_DRIVER_MEMORY", f"{min(8192, max(1024, memory_limit() >> 22))}m")
    conf = SparkConf(loadDefaults=False).setAll(list(settings.items()))
    with tempfile.TemporaryFile() as log:
        try:
            gateway = launch_gateway(conf, {} if show_log else {"stdout": log, "stderr": log})  # type: ignore[no-untyped-call]
        except PySparkRuntimeError as error:
            log.seek(0)
            said = re.findall(r"(?:Exception|Error): (.+)", log.read().decode(errors="replace"))
            reason = said[0].strip()[:300] if said else "see its log, with --spark-log"
            advice = "check --master and --conf"
            if not said or "ClassVersion" in reason or "class file version" in " ".join(said):
                advice = _JAVA
            raise AlsoLikedError(f"Spark did not start ({reason}); {advice}") from error
    SparkContext._ensure_initialized(gateway=gateway)
