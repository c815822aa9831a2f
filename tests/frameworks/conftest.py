import pytest


@pytest.fixture(scope="session")
def lazy_device():
    """It stands in for an accelerator that is not CUDA, and can be set up only once."""
    import torch._lazy.ts_backend

    torch._lazy.ts_backend.init()
    return "lazy"
