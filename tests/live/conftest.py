import pytest

import recbole_siurec
from tests.live.shop import EVENTS


@pytest.fixture(scope="session")
def sales_run(tmp_path_factory):
    """The folder of `fit` on a log that has only purchases."""
    output = tmp_path_factory.mktemp("sales") / "run"
    return recbole_siurec.fit(EVENTS, model="RP3beta", repeats="never", output=output)["output"]
