import os
import uuid
from pathlib import Path

import pytest
import torch
from hypothesis import settings

# Without a GPU, the GPU kernels run in Triton's interpreter. Triton reads this when it is imported.
if not torch.cuda.is_available():
    os.environ["TRITON_INTERPRET"] = "1"

# For fixtures that outlive a test, and for doctests.
os.environ["GATEWISE_CACHE"] = "off"

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def _seed_torch():
    torch.manual_seed(0)


@pytest.fixture(autouse=True)
def _isolate_cache(monkeypatch, tmp_path_factory):
    """A comparison must neither touch the user's cache nor reuse another test's fits. The directory is made on use."""
    monkeypatch.setenv("GATEWISE_CACHE", str(tmp_path_factory.getbasetemp() / f"cache-{uuid.uuid4().hex}"))


@pytest.fixture(scope="session")
def data_dir():
    """The directory of public data sets that are not shipped with the project."""
    directory = os.environ.get("GATEWISE_DATA")
    if not directory:
        pytest.skip("GATEWISE_DATA is not set")
    assert Path(directory).is_dir(), f"GATEWISE_DATA is not a directory: {directory}"
    return Path(directory)
