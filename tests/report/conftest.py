import pytest

from gradviz.recording.reader import Recording
from tests.report import samples


@pytest.fixture(scope="session")
def troubled(tmp_path_factory):
    with Recording(samples.troubled(tmp_path_factory.mktemp("recordings") / "run.gradviz")) as recording:
        yield recording
