import itertools

import pytest

from alsoliked.errors import AlsoLikedError, with_flags
from alsoliked.io import read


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
def refusal(saved):
    """The one-line message with which the content of a file is refused, as a shell gets it."""

    def refuse(content, **options):
        with pytest.raises(AlsoLikedError) as caught:
            read(saved(content), **options)
        assert "\n" not in str(caught.value)
        return with_flags(caught.value.template)

    return refuse
