import gc
import os
import subprocess
from pathlib import Path

import pytest
from helpers.cohorts import TOY_SPEC, spec_from, toy_frame
from helpers.harness import ACSRISK, Server, client_of
from hypothesis import HealthCheck, settings

import acsrisk
from acsrisk.evaluation import cross_validation, metrics
from acsrisk.inference.runtime.devices import gpu_memory
from acsrisk.tables.cohort import read_cohort
from acsrisk.tables.reader import read_table
from acsrisk.workflows.building import train_into
from acsrisk.workflows.release import Terms

settings.register_profile(
    "seeded",
    derandomize=True,
    max_examples=40,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")

DEMOS = ("acs-mace", "stemi-30d", "chd-horizon")


def pytest_collection_finish():
    """With torch imported, collections would otherwise walk a million objects that stay."""
    gc.freeze()


@pytest.fixture(scope="session", autouse=True)
def quick_training():
    """Few resamples, and no processes for folds. Commands in subprocesses keep the real ones."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(metrics, "RESAMPLES", 20)
        patch.setattr(cross_validation, "cpu_quota", lambda: 1)
        yield


@pytest.fixture(autouse=True)
def no_settings_from_the_environment(monkeypatch):
    for name in [name for name in os.environ if name.startswith("ACSRISK_")]:
        monkeypatch.delenv(name)


@pytest.fixture(scope="session")
def root():
    return Path(__file__).parents[1]


@pytest.fixture(scope="session")
def cohort_data(root):
    folder = Path(os.environ.get("COHORT_DATA", root.parent / "shared" / "data"))
    if not (folder / "gusto").is_dir():
        pytest.skip("needs the public cohorts: set COHORT_DATA, see docs/demos.md")
    return folder


@pytest.fixture(scope="session")
def gpu():
    if not gpu_memory():
        pytest.skip("needs an NVIDIA GPU")


@pytest.fixture(scope="session")
def toy_bundle(tmp_path_factory):
    folder = tmp_path_factory.mktemp("toy")
    toy_frame().to_csv(folder / "toy.csv", index=False)
    return train_into(folder / "store", spec_from(TOY_SPEC), folder / "toy.csv", Terms(), print)


@pytest.fixture(scope="session")
def toy(toy_bundle):
    return acsrisk.load(toy_bundle)


@pytest.fixture(scope="session", params=DEMOS)
def demo(request):
    return acsrisk.load(acsrisk.DEMO_MODELS / request.param)


@pytest.fixture(scope="session")
def client(toy_bundle, tmp_path_factory):
    options = "--models", toy_bundle.parents[1], "--workers", 1
    with Server(tmp_path_factory.mktemp("contract"), *options) as server:
        yield client_of(server)


@pytest.fixture(scope="session")
def demo_server(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("service"), "--workers", 3) as server:
        yield server


@pytest.fixture
def cohort_of(tmp_path):
    def read(frame, spec):
        frame.to_csv(tmp_path / "cohort.csv", index=False)
        return read_cohort(read_table(tmp_path / "cohort.csv"), spec)[0]

    return read


@pytest.fixture
def command(tmp_path):
    def run(*arguments, succeeds=True):
        line = [ACSRISK, *map(str, arguments)]
        done = subprocess.run(line, capture_output=True, text=True, cwd=tmp_path, timeout=200)
        assert "Traceback" not in done.stderr, done.stderr
        assert (done.returncode == 0) == succeeds, done.stderr
        return done

    return run
