import pytest

from fastenv import runs


@pytest.fixture
def train(tmp_path):
    """Trains a small run, and returns its outcome."""

    def train_one(model="tcp", algorithm="sarsa", **options):
        requests = runs.plan(model, [algorithm], **{"agents": 8, "episodes": 30, "seed": 5, **options})
        return runs.train(requests, tmp_path)[0]

    return train_one
