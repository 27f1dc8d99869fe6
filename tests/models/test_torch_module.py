"""Torch modules. Every test also runs on CUDA where there is a GPU."""

import copy

import numpy as np
import pandas as pd
import pytest
import torch
from exact import create_uniform_inputs
from torch import nn

from gsa_widgets import Levels, ModelError, Study, groups
from gsa_widgets.designs.pick_freeze import HybridDesign, PickFreezeDesign, TrajectoryDesign
from gsa_widgets.inputs.grouping import Grouping
from gsa_widgets.inputs.read import read_space
from gsa_widgets.models.factory import create_adapter

needs_cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs CUDA")


@pytest.fixture(params=["cpu", pytest.param("cuda:0", marks=needs_cuda)])
def device(request):
    torch.manual_seed(0)
    return request.param


def make_linear_layer(device, dtype=torch.float32):
    """Return x0 + 2 x1, on three inputs."""
    layer = nn.Linear(3, 1, bias=False, device=device, dtype=dtype)
    layer.weight.data = layer.weight.new_tensor([[1, 2, 0]])
    return layer


def record_arguments(module):
    arguments = []
    module.register_forward_pre_hook(lambda _, inputs: arguments.append(inputs[0]))
    return arguments


def make_genotypes(snps=3):
    return np.random.default_rng(0).integers(0, 3, (200, snps), dtype=np.int8)


def compute_mu_star(model, X, **settings):
    return Study(model, X, sampling="independent", **settings).run("morris", 16).mu_star.values


@pytest.mark.parametrize(
    ("dtype", "error"), [(torch.float64, 1e-12), (torch.float32, 1e-5), (torch.bfloat16, 0.03)]
)
def test_batches_match_module_device_and_dtype_without_gradient(device, dtype, error):
    module = make_linear_layer(device, dtype)
    arguments, modes = record_arguments(module), set()
    module.register_forward_hook(lambda _, __, out: modes.add(out.requires_grad))
    study = Study(module, create_uniform_inputs(3))
    np.testing.assert_allclose(study.run("morris", 16).mu_star, [1, 2, 0], atol=error)
    assert {(str(x.device), x.dtype) for x in arguments} == {(device, dtype)}
    assert modes == {False}
    assert study.device == device


@pytest.mark.parametrize("dtype", ["int8", "uint16", "bool", "float64"])
@pytest.mark.parametrize("d", [5, 600])
def test_hybrid_rows_are_built_on_device(device, dtype, d, monkeypatch):
    rng, space = np.random.default_rng(0), read_space(make_genotypes(d).astype(dtype))
    base, other, grouping = (
        space.data[:6],
        space.data[6:12],
        Grouping.from_groups(space, groups.blocks(2)),
    )
    designs = [
        PickFreezeDesign(base, other, grouping, has_reverse_swaps=True),
        TrajectoryDesign(
            base, other, Grouping.from_groups(space), rng.random((6, d)).argsort(axis=1)
        ),
    ]
    module = nn.Identity()
    module.register_buffer("anchor", torch.zeros(1, dtype=torch.float64, device=device))
    for design in designs:
        for index in (np.arange(2, 4), np.arange(len(design))[::7]):
            expected = design.build_rows(index)
            with monkeypatch.context() as patch:
                for kind in (HybridDesign, PickFreezeDesign):
                    patch.setattr(kind, "build_rows", None)
                built, _ = create_adapter(module).predict_batch(space, design, index)
            np.testing.assert_array_equal(built, expected)


@pytest.mark.parametrize(
    "X", [make_genotypes(), make_genotypes().astype(float), dict.fromkeys("abc", Levels([0, 1, 2]))]
)
def test_integer_data_works_with_embedding_and_float_module(device, X):
    table = nn.Embedding.from_pretrained(torch.arange(3.0)[:, None])
    embedded = nn.Sequential(table, nn.Flatten(), make_linear_layer(device)).to(device)
    for module in (embedded, make_linear_layer(device)):
        np.testing.assert_allclose(compute_mu_star(module, X), [2, 4, 0], atol=1e-6)


def test_fractions_are_never_rounded_for_an_embedding(device):
    module = nn.Sequential(nn.Embedding(3, 1), nn.Flatten(), make_linear_layer(device)).to(device)
    with pytest.raises(ModelError, match="indices"):
        compute_mu_star(module, create_uniform_inputs(3))


def test_numeric_categories_are_decoded_and_text_is_rejected(device):
    X = pd.DataFrame(make_genotypes() * 10, columns=list("abc"))
    as_categories = X.astype(pd.CategoricalDtype([0, 10, 20], ordered=True))
    np.testing.assert_allclose(
        compute_mu_star(make_linear_layer(device), as_categories), [20, 40, 0]
    )
    with pytest.raises(ModelError, match=r"takes numbers.*'b'"):
        compute_mu_star(make_linear_layer(device), X.assign(b=np.where(X.b, "yes", "no")))


def test_module_of_one_row(device):
    class OneRow(nn.Module):
        def forward(self, x):
            return x[0] + 2 * x[1]

    study = Study(OneRow(), create_uniform_inputs(3), vectorized=False)
    np.testing.assert_allclose(study.run("morris", 8).mu_star, [1, 2, 0], atol=1e-12)
    np.testing.assert_allclose(study.run("dgsm", 32).nu, [1, 4, 0], atol=1e-12)


def test_x_may_be_a_tensor(device):
    X = torch.tensor(make_genotypes(), dtype=torch.float32, device=device, requires_grad=True)
    module = make_linear_layer(device)
    for model in (module, lambda rows: module(rows)):
        np.testing.assert_allclose(compute_mu_star(model, X), [2, 4, 0], atol=1e-6)


@pytest.mark.parametrize("fails", [False, True])
def test_runs_in_eval_mode_and_restores_state(device, fails):
    frozen = nn.Dropout(0.5)
    module = nn.Sequential(
        nn.BatchNorm1d(3, eps=1e-12), nn.Dropout(0.5), frozen, make_linear_layer(device)
    )
    module.to(device)
    frozen.eval()
    before = copy.deepcopy(module.state_dict())
    if fails:
        with pytest.raises(ModelError):
            compute_mu_star(module, create_uniform_inputs(4))
    else:
        np.testing.assert_allclose(
            compute_mu_star(module, create_uniform_inputs(3)), [1, 2, 0], atol=1e-5
        )
        Study(module, create_uniform_inputs(3)).run("dgsm", 32)
    assert [part.training for part in module.modules()] == [True, True, True, False, True]
    assert all(torch.equal(value, before[name]) for name, value in module.state_dict().items())
    assert all(parameter.grad is None for parameter in module.parameters())


def test_weight_change_invalidates_runs_but_mode_change_does_not(device):
    module = make_linear_layer(device)
    study = Study(module, create_uniform_inputs(3))
    study.run("morris", 8)
    runs = study.evaluations
    module.eval()
    study.run("morris", 8)
    assert study.evaluations == runs
    module.weight.data[0, 2] = 3
    np.testing.assert_allclose(study.run("morris", 8).mu_star, [1, 2, 3], atol=1e-5)


def make_memory_limited_layer(device, max_rows):
    module, sizes = make_linear_layer(device), []

    def allocate(_, inputs):
        sizes.append(len(inputs[0]))
        if sizes[-1] > max_rows:
            raise torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 2.00 GiB")

    module.register_forward_pre_hook(allocate)
    return module, sizes


def test_batch_size_stays_halved_after_out_of_memory(device):
    module, sizes = make_memory_limited_layer(device, 20)
    study = Study(module, create_uniform_inputs(3), failed="drop", probe_count=0)
    for n in (64, 256):
        result = study.run("morris", n)
    np.testing.assert_allclose(result.mu_star, [1, 2, 0], atol=1e-5)
    assert result.attrs["dropped"] == 0
    assert sum(size > 20 for size in sizes) == 1
    assert sum(size for size in sizes if size <= 20) == study.evaluations == 256 * 4


def test_out_of_memory_on_one_row_raises_despite_drop(device):
    with pytest.raises(ModelError, match="out of memory on a single row"):
        compute_mu_star(
            make_memory_limited_layer(device, 0)[0], create_uniform_inputs(3), failed="drop"
        )


@needs_cuda
def test_recovers_from_real_cuda_out_of_memory():
    module = make_linear_layer("cuda")
    per_row = torch.cuda.mem_get_info()[0] // 20
    module.register_forward_pre_hook(
        lambda _, inputs: (
            inputs[0].new_empty((len(inputs[0]), per_row), dtype=torch.int8) is None or None
        )
    )
    np.testing.assert_allclose(
        compute_mu_star(module, create_uniform_inputs(3)), [1, 2, 0], atol=1e-5
    )


class TwoHeadModule(nn.Module):
    def forward(self, x):
        x[:, 1] *= 2
        return {"product": x[:, 0] * x[:, 1], "probability": torch.sigmoid(3 * x[:, 2])}


def test_gradients_follow_the_quantity_of_interest(device):
    module, space = TwoHeadModule(), read_space(create_uniform_inputs(3))
    module.register_buffer("anchor", torch.zeros(1, dtype=torch.float64, device=device))
    rows = np.random.default_rng(0).random((10, 3))
    inputs, zero, p = rows.copy(), np.zeros(10), 1 / (1 + np.exp(-3 * rows[:, 2]))
    product = np.column_stack([2 * rows[:, 1], 2 * rows[:, 0], zero])
    probability = np.column_stack([zero, zero, 3 * p * (1 - p)])
    model = create_adapter(module)
    with torch.inference_mode():
        np.testing.assert_allclose(
            model.compute_gradients(space, inputs, None), np.dstack([product, probability])
        )
    np.testing.assert_allclose(
        model.compute_gradients(space, inputs, "probability")[..., 0], probability
    )
    assert model.compute_gradients(space, inputs, lambda y: y.probability**2) is None
    np.testing.assert_array_equal(inputs, rows)


def test_logit_gradients_under_memory_limit(device):
    layer, _ = make_memory_limited_layer(device, 4)
    model, rows = create_adapter(nn.Sequential(layer, nn.Sigmoid())), np.full((10, 3), 0.25)
    gradients = model.compute_gradients(read_space(create_uniform_inputs(3)), rows, "logit")
    np.testing.assert_allclose(gradients[..., 0], np.tile([1, 2, 0], (10, 1)), atol=1e-5)


def test_embedding_has_no_gradients(device):
    model = create_adapter(nn.Sequential(nn.Embedding(3, 1), nn.Flatten()).to(device))
    assert model.compute_gradients(read_space(make_genotypes()), make_genotypes(), None) is None


def test_dgsm_takes_one_pass_for_all_inputs(device):
    module = nn.Linear(50, 1, device=device)
    arguments = record_arguments(module)
    result = Study(module, create_uniform_inputs(50)).run("dgsm", 64)
    np.testing.assert_allclose(result.nu, module.weight.detach().cpu()[0] ** 2, rtol=1e-5)
    assert sum(map(len, arguments)) <= 4 * 64
