import pytest

from adaptive_oed.study import Study


@pytest.fixture(scope="session")
def make_study():
    """A study in seconds with two conditions, whose top-level keys the keywords replace."""

    def make(**changes):
        tables = {
            "time_unit": "s",
            "reactions": [{"equation": "-> rna", "rate": "k"}, {"equation": "rna -> protein", "rate": 1}],
            "species": {"rna": 0, "protein": 0},
            "parameters": {"k": 1},
            "conditions": {"0.2": {}, "0.4": {"k": 2}},
            "assays": {"fish": {"observe": ["rna"]}},
            "design": {"times": [60, 120, 360, 600, 1200, 3300]},
        }
        return Study.model_validate(tables | changes)

    return make


@pytest.fixture(scope="session")
def study(make_study):
    return make_study()


@pytest.fixture(scope="session")
def two_assays(make_study):
    return make_study(assays={"fish": {"observe": ["rna"]}, "both": {"observe": ["protein", "rna"]}})


@pytest.fixture
def save(tmp_path):
    def write(content, name="cells.csv"):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return tmp_path / name

    return write


@pytest.fixture(scope="session")
def listed():
    """Cells as {(condition, time): {reading: cells}}, for one observed quantity and one replicate."""
    return lambda cells: {
        (part.condition, part.time): dict(zip(part.readings[:, 0].tolist(), part.counts.tolist(), strict=True))
        for part in cells.snapshots
    }
