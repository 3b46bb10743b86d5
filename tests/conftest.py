from pathlib import Path

import pytest
from hypothesis import settings
from people import make_people, make_pipeline

import counterleak

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def shared_data():
    folder = Path(__file__).parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the papers' tables are not in ../shared/data")
    return folder


@pytest.fixture(scope="session")
def train():
    return make_people(1500, seed=1)


@pytest.fixture(scope="session")
def holdout():
    return make_people(1200, seed=2)


@pytest.fixture(scope="session")
def model(train):
    return make_pipeline().fit(train.drop(columns="outcome"), train.outcome)


@pytest.fixture(scope="session")
def leak_report(model, train, holdout):
    return counterleak.audit(model, train, holdout, target="outcome")
