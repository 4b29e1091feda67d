from dataclasses import replace

import pytest
import torch
from torch.nn import functional as F
from torch.testing import assert_close

import plain
from aerodet import AerodetError
from aerodet.compat.mmcv_ext import has_compiled_mmcv
from aerodet.ops.deform_conv import backend_for, deform_conv2d, use_backend
from aerodet.ops.deform_grid import deform_by_grid_sample
from aerodet.ops.device_forms import FORMS, forms_for, forms_of

KERNELS = [(3, 3), (1, 9), (9, 1)]
needs_mmcv = pytest.mark.skipif(not has_compiled_mmcv(), reason="needs compiled MMCV")


@pytest.fixture(params=["portable", "portable as on cuda", "torchvision", pytest.param("mmcv", marks=needs_mmcv)])
def backend(request):
    name, _, forms = request.param.partition(" as on ")
    if name == "torchvision":
        pytest.importorskip("torchvision.ops")
    use_backend(name)
    with forms_of(forms or None):
        yield name
    use_backend(None)


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def device(request):
    return request.param


def inputs(kernel, stride=1, batch=3, spread=2.0, masked=True):
    taps, size = kernel[0] * kernel[1], ((7 - 1) // stride + 1, (10 - 1) // stride + 1)
    offset = torch.randn(batch, 2 * taps, *size) * spread
    offset += 0.01 * ((offset - offset.round()).abs() < 1e-3)  # on a whole pixel the slope has two values
    tensors = [torch.randn(batch, 5, 7, 10), offset, torch.randn(6, 5, *kernel), torch.rand(batch, taps, *size)]
    return tensors[: 3 + masked]


def outputs_and_gradients(op, tensors, stride, device="cpu"):
    leaves = [tensor.to(device).detach().requires_grad_() for tensor in tensors]
    out = op(*leaves, stride=stride)
    direction = torch.randn(out.shape, generator=torch.Generator().manual_seed(1)).to(out)
    return [each.cpu() for each in (out, *torch.autograd.grad(out, leaves, direction))]


def torchvisions(x, offset, weight, mask=None, stride=1):
    ops = pytest.importorskip("torchvision.ops")
    return ops.deform_conv2d(x, offset, weight, None, stride, [side // 2 for side in weight.shape[2:]], mask=mask)


@pytest.mark.parametrize("reference", [plain.deform_conv, torchvisions])
@pytest.mark.parametrize(("spread", "masked"), [(2, True), (2, False), (15, True)])
@pytest.mark.parametrize("stride", [1, 2])
@pytest.mark.parametrize("kernel", KERNELS)
def test_outputs_and_all_gradients_agree(backend, device, kernel, stride, spread, masked, reference, monkeypatch):
    for kind, forms in FORMS.items():  # chunks that end within an image
        monkeypatch.setitem(FORMS, kind, replace(forms, deform_values_at_once=1700))
    tensors = inputs(kernel, stride, spread=spread, masked=masked)
    tolerance = 1e-4 if device == "cpu" else 2e-2  # TF32
    expected = outputs_and_gradients(reference, tensors, stride)
    assert_close(
        outputs_and_gradients(deform_conv2d, tensors, stride, device), expected, atol=tolerance, rtol=tolerance
    )


@pytest.mark.parametrize("kernel", KERNELS)
def test_a_batch_of_48_without_offsets_is_a_plain_convolution(backend, kernel):
    x, offset, weight = inputs(kernel, batch=48, masked=False)
    expected = F.conv2d(x, weight, padding="same")
    assert_close(deform_conv2d(x, offset * 0, weight), expected, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("stride", [1, 2])
@pytest.mark.parametrize("kernel", KERNELS)
def test_the_exported_form_agrees(kernel, stride):
    x, offset, weight, mask = inputs(kernel, stride, spread=4)
    expected = plain.deform_conv(x, offset, weight, mask, stride)
    assert_close(deform_by_grid_sample(x, offset, mask, weight, stride), expected, atol=1e-4, rtol=1e-4)


def test_offsets_far_outside_read_zeros(backend):
    x, offset, weight, mask = inputs((3, 3))
    results = outputs_and_gradients(deform_conv2d, [x, offset.sign() * 1e9, weight, mask], 1)
    assert not any(result.any() for result in results)


def test_autocast_with_mixed_types(backend, device):
    half = torch.bfloat16 if device == "cpu" else torch.half
    x, offset, weight, mask = inputs((3, 3))
    tensors = [x.to(half), offset.to(half) + 2**-4 * (offset.to(half) % 1 == 0).to(half), weight, mask.to(half)]
    expected = outputs_and_gradients(plain.deform_conv, [tensor.float() for tensor in tensors], 1)
    with torch.autocast(device):
        got = outputs_and_gradients(deform_conv2d, tensors, 1, device)
    if backend == "portable" and forms_for(torch.device(device)).deform_in_half:
        errors = [(a - b).norm() / b.norm() for a, b in zip(got, expected)]
        assert min(errors) > 1e-5 and max(errors) < 2e-2  # the products really are in 16 bits
    else:
        assert_close(got, expected, atol=2e-2, rtol=1e-2, check_dtype=False)


def test_mis_sized_offsets_and_masks_are_errors(backend):
    x, offset, weight, mask = inputs((3, 3))
    with pytest.raises(ValueError, match=r"offset must have the shape \(3, 18, 4, 5\), not \(3, 18, 7, 10\)"):
        deform_conv2d(x, offset, weight, stride=2)
    with pytest.raises(ValueError, match="mask must have the shape"):
        deform_conv2d(x, offset, weight, mask[:, :8])


def test_choosing_the_back_end(monkeypatch):
    monkeypatch.delenv("AERODET_DEFORM_BACKEND", raising=False)
    use_backend(None)
    assert [backend_for(kind) for kind in ("cpu", "mps")] == ["portable", "portable"]
    if not has_compiled_mmcv():
        assert backend_for("cuda") == "torchvision"
    with monkeypatch.context() as patch:
        patch.setattr(torch, "are_deterministic_algorithms_enabled", lambda: True)
        assert backend_for("cuda") == "portable"
    monkeypatch.setenv("AERODET_DEFORM_BACKEND", "mmcv")
    use_backend(None)
    if has_compiled_mmcv():
        assert backend_for("cpu") == "mmcv"
    else:
        with pytest.raises(AerodetError, match="needs MMCV compiled for cpu"):
            backend_for("cpu")
    monkeypatch.setattr("aerodet.ops.deform_conv.has_compiled_mmcv", lambda: True)
    monkeypatch.setattr("aerodet.ops.deform_conv.get_compiling_cuda_version", lambda: "12.1")
    use_backend("auto")
    assert (backend_for("cpu"), backend_for("cuda")) == ("portable", "mmcv")
    use_backend(None)
