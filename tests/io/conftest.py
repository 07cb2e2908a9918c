import itertools
import re
import shlex

import pytest

from alsoliked.errors import AlsoLikedError, with_flags
from alsoliked.io import read
from tests.io.servers import db, mysql_port, postgresql_port  # noqa: F401 - fixtures


@pytest.fixture
def saved(tmp_path):
    """Writes text or bytes to a new file."""
    numbers = itertools.count(1)

    def save(content, name=None, encoding="utf-8"):
        path = tmp_path / (name or f"data{next(numbers)}.csv")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode(encoding))
        return path

    return save


@pytest.fixture
def rows_of(saved):
    """The sorted rows that the content of a file reads to."""
    return lambda content, **options: sorted(read(saved(content), **options).to_frame().rows())


@pytest.fixture
def following_advice():
    """Reads a source that is refused, with the options of the message's first piece of advice."""

    def follow(source, **options):
        with pytest.raises(AlsoLikedError) as caught:
            read(source, **options)
        first = re.search(r"(--[a-z-]+=('[^']*'|[^\s;]*[^\s,;]) ?)+", caught.value.template)[0]
        pairs = (word.removeprefix("--").split("=", 1) for word in shlex.split(first))
        return read(source, **options | {name.replace("-", "_"): value for name, value in pairs})

    return follow


@pytest.fixture
def refusal(saved):
    """The one-line message with which the content of a file is refused, as a shell gets it."""

    def refuse(content, **options):
        with pytest.raises(AlsoLikedError) as caught:
            read(saved(content), **options)
        assert "\n" not in str(caught.value)
        return with_flags(caught.value.template)

    return refuse
