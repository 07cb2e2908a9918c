"""One cluster of two executor processes, on loopback, for all the tests that need a JVM."""

import os
from importlib.util import find_spec
from unittest import mock

import pytest

from tests.spark.comparing import made_up

REQUIRED = os.environ.get("ALSOLIKED_REQUIRE_ALL") == "1"
if REQUIRED and not find_spec("pyspark"):
    raise RuntimeError("PySpark is not installed, and ALSOLIKED_REQUIRE_ALL is set")

# Jobs this short never repay the JVM's optimising compiler.
QUICK_JVM = "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC"
SETTINGS = {
    "spark.driver.memory": "1g",
    "spark.driver.extraJavaOptions": QUICK_JVM,
    "spark.executor.extraJavaOptions": QUICK_JVM,
    "spark.locality.wait": "0",
    "spark.cores.max": "2",
    "spark.scheduler.minRegisteredResourcesRatio": "1",
}


@pytest.fixture(scope="session")
def ratings():
    return made_up()


@pytest.fixture(scope="module")
def spark():
    from alsoliked.spark.runtime.sessions import has_java, session

    if not (has_java() or REQUIRED):
        pytest.skip("Spark needs Java 17")
    with mock.patch.dict(os.environ):
        running = session(os.environ.get("ALSOLIKED_TEST_MASTER", "local-cluster[2,1,2048]"), SETTINGS)
        yield running
        running.stop()
