import pytest
from slurm_cluster import open_cluster


@pytest.fixture
def cluster(tmp_path):
    """A cluster that the test starts, and that is stopped afterwards."""
    with open_cluster(tmp_path) as cluster:
        yield cluster
