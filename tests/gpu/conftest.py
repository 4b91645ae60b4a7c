import pytest
import torch

from scrimmage.devices import cuda, gpus


@pytest.fixture(scope="session")
def _stand_in_device():
    from tests.gpu import stand_in

    return stand_in.install()


@pytest.fixture
def card(request, monkeypatch):
    """What `device = "cuda"` means in this test: a real card with --cuda, and the stand-in with --stand-in."""
    if request.config.option.cuda:
        if not torch.cuda.is_available():
            pytest.fail("--cuda needs an NVIDIA card and a CUDA build of torch. See `scrimmage doctor`.")
        return torch.cuda
    monkeypatch.setattr(cuda, "DEVICE", request.getfixturevalue("_stand_in_device"))
    monkeypatch.setattr("scrimmage.training.device_choice.find_gpu", gpus.find_cuda)  # on a Mac too
    cuda.module().reset()
    return cuda.module()


@pytest.fixture
def stand_in(card, request):
    """For the tests that count, or that fill the memory."""
    if request.config.option.cuda:
        pytest.skip("needs the stand-in")
    return card
