import pytest

from benchmarks.release import unpack_release


@pytest.fixture(scope="session")
def released(tmp_path_factory):
    """The folder that holds the format 1 release."""
    folder = tmp_path_factory.mktemp("released")
    try:
        unpack_release(folder)
    except LookupError as missing:
        pytest.skip(str(missing))
    return folder
