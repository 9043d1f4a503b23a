import pytest

from tests.folder_sync.machines import Machine


@pytest.fixture
async def machine(tmp_path):
    """Call it with a name. The machines share one folder, unless they are `apart`."""
    made = []

    def make(name, *, apart=False, **settings):
        made.append(Machine(tmp_path / name, None if apart else tmp_path / "folder", **settings))
        return made[-1]

    yield make
    for each in made:
        await each.service.shutdown()
