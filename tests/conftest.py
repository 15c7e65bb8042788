import pytest
from hypothesis import settings

from harness.host import import_host

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=50, database=None)
settings.load_profile("seeded")


def pytest_collect_file(file_path):
    """The core's tests run without ComfyUI."""
    if file_path.name.startswith("test_") and file_path.parent.name != "core":
        import_host()


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    from harness.server import running_server

    with running_server(tmp_path_factory.mktemp("server")) as running:
        yield running
