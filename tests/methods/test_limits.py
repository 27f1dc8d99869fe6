"""A request that cannot fit is rejected before anything large is built."""

import re
import tracemalloc

import numpy as np
import pytest
from exact import RecordingModel, create_uniform_inputs

from gsa_widgets import LimitError, Study
from gsa_widgets.methods import limits
from gsa_widgets.methods.registry import METHODS


@pytest.fixture(scope="module")
def genotypes():
    return np.random.default_rng(0).integers(0, 3, (100, 27_205), dtype=np.int8)


def get_limit_message(study, method, n, **options):
    tracemalloc.start()
    with pytest.raises(LimitError) as error:
        study.run(method, n, **options)
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak_bytes < 100e6 and study.evaluations == 0
    return str(error.value)


def test_second_order_on_wide_data_raises(genotypes):
    message = get_limit_message(Study(RecordingModel(), genotypes), "sobol", 64, second_order=True)
    assert "370,042,410 pairs" in message and "groups.blocks" in message


def test_suggested_n_is_accepted(genotypes):
    study = Study(RecordingModel(), genotypes, sampling="independent")
    message = get_limit_message(study, "sobol", 8192)
    assert "222,879,744 model runs" in message
    n = int(re.search(r"Use n=([\d,]+)", message)[1].replace(",", ""))
    request = study.resolve_request("sobol", n)
    limits.check_design_size(request.method, request.context, n, request.options)


@pytest.mark.parametrize("method", METHODS)
def test_every_method_rejects_huge_n(method):
    assert "the limit is" in get_limit_message(
        Study(RecordingModel(), create_uniform_inputs(3)), method, 10**10
    )


def test_too_many_outputs_raise_after_one_batch():
    study = Study(lambda x: np.repeat(x[:, :1], 50_000, axis=1), create_uniform_inputs(3))
    with pytest.raises(LimitError, match=r"50,000 outputs take 131\.1 GB"):
        study.run("sobol", 65_536)
    assert study.evaluations == 8


def test_second_order_with_too_many_outputs_raises(monkeypatch):
    monkeypatch.setattr(limits, "MAX_SECOND_ORDER_CELLS", 20)
    study = Study(lambda x: x, create_uniform_inputs(3))
    with pytest.raises(LimitError, match="limit is 2 outputs"):
        study.run("sobol", 64, second_order=True)
    run_count = study.evaluations
    study.run("sobol", 64, second_order=True, output=[0, 1])
    assert study.evaluations == run_count
