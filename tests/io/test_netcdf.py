"""Save a study to netCDF, and load it with or without its model."""

import datetime as dt
from decimal import Decimal

import h5py
import numpy as np
import pandas as pd
import polars as pl
import pytest
import xarray as xr
from exact import create_uniform_inputs, linear_model
from scipy import sparse, stats

from gsa_widgets import InputError, Levels, MissingRunsError, ModelError, Study

RNG = np.random.default_rng(0)
DAYS = pd.Timestamp("2024-03-20") + pd.to_timedelta(RNG.integers(0, 30, 40), "D")
FRAME = pd.DataFrame(
    {
        "size": RNG.normal(size=40),
        "text": RNG.choice(["a", "b", None], 40),
        "graded": pd.Categorical(RNG.choice(["lo", "hi"], 40), ["lo", "mid", "hi"], ordered=True),
        "count": pd.array(RNG.choice([1, 2, None], 40), "Int64"),
        "flag": RNG.random(40) < 0.5,
        "day": DAYS,
    }
)
RARE_DTYPES_FRAME = pd.DataFrame(
    {
        0: RNG.random(40).astype(np.float32),
        1: DAYS.tz_localize("Europe/Paris"),
        2: DAYS.date,
        3: DAYS.to_period("W"),
        4: DAYS - DAYS[0],
        5: pd.cut(RNG.random(40), 3),
        6: RNG.choice([Decimal("1.10"), Decimal("2.5")], 40),
        7: RNG.choice([2**60, 2**60 + 1], 40),
        8: pd.array(RNG.choice(["x", None], 40), "string"),
        9: RNG.choice([dt.time(1), dt.time(2, 30)], 40),
    }
)
INPUTS_BY_KIND = {
    "ranges": create_uniform_inputs(3) | {"fixed": (2, 2)},
    "distributions": {
        "a": stats.norm(1, 2),
        "b": stats.poisson(3),
        "c": stats.Normal(mu=1.5, sigma=0.25),
        "d": stats.rv_histogram(([1, 3], [0, 1, 3]), density=False),
        "e": stats.rv_discrete(values=([1, 4], [0.25, 0.75])),
    },
    "levels": {"a": (0, 1), "soil": Levels(["clay", "sand"], [0.7, 0.3]), "g": Levels([0, 1, 2])},
    "problem": {"names": ["a", "b", "c"], "bounds": [[0, 1]] * 3, "groups": ["g", "h", "g"]},
    "array": RNG.random((40, 3)),
    "genotypes": RNG.integers(0, 3, (40, 5), np.int8),
    "booleans": RNG.random((40, 3)) < 0.5,
    "objects": FRAME[["size", "text"]].to_numpy(),
    "sparse": sparse.csc_matrix(RNG.integers(0, 2, (40, 4)) * RNG.random((40, 4))),
    "pandas": FRAME,
    "rare dtypes": RARE_DTYPES_FRAME,
    "polars": pl.from_pandas(FRAME),
}


def get_batch_format(batch):
    """Return the type, columns and dtypes that a model receives."""
    if isinstance(batch, pd.DataFrame | pl.DataFrame):
        return type(batch), list(batch.columns), list(batch.dtypes)
    return type(batch), batch.dtype


def checksum_model(batch):
    """Return a checksum of each row's values, for any kind of batch."""
    batch = batch.rows() if isinstance(batch, pl.DataFrame) else batch
    rows = batch.toarray() if sparse.issparse(batch) else np.asarray(batch, object)
    return np.array([sum(str(row.tolist()).encode()) % 97 for row in rows], float)


class RampDistribution(stats.rv_continuous):
    def _cdf(self, x):
        return x**2

    def _ppf(self, u):
        return u**0.5


class CountingModel:
    """A model that counts its rows, and records the format of its last batch."""

    def __init__(self, model):
        self.model, self.row_count, self.batch_format = model, 0, None

    def __call__(self, batch):
        self.row_count += batch.shape[0]
        self.batch_format = get_batch_format(batch)
        return self.model(batch)


@pytest.mark.filterwarnings("error::UserWarning")
@pytest.mark.parametrize("kind", INPUTS_BY_KIND)
def test_every_input_kind_round_trips(tmp_path, kind):
    first_model, second_model = CountingModel(checksum_model), CountingModel(checksum_model)
    study = Study(first_model, INPUTS_BY_KIND[kind], seed=3, sampling="independent", failed="drop")
    result = study.run("morris", 8)
    path = study.save(tmp_path / "s.nc")

    without_model = Study.load(path)
    assert (without_model.seed, without_model.failed, without_model.groups) == (
        3,
        "drop",
        study.groups,
    )
    assert without_model.evaluations == study.evaluations
    xr.testing.assert_identical(without_model.results["morris"].to_dataset(), result)
    xr.testing.assert_equal(without_model.run("morris", 8), result)

    extended = Study.load(path, second_model)
    xr.testing.assert_equal(extended.run("morris", 12), study.run("morris", 12))
    assert extended.evaluations == study.evaluations
    assert second_model.batch_format == first_model.batch_format


def test_xarray_opens_saved_results(tmp_path):
    study = Study(
        lambda x: {"a": linear_model(x), "b": x[:, 2]}, create_uniform_inputs(3), output=["b", "a"]
    )
    result = study.run("sobol", 32, second_order=True)
    study.save(tmp_path / "s.nc")
    with xr.open_datatree(tmp_path / "s.nc") as tree:
        xr.testing.assert_identical(tree["sobol"].to_dataset(), result)
    assert Study.load(tmp_path / "s.nc").output == ["b", "a"]


def test_correlation_and_replicates_round_trip(tmp_path):
    correlation = np.array([[1, 0.5, 0], [0.5, 1, 0], [0, 0, 1]])
    models = [linear_model, lambda x: linear_model(x) + x[:, 2]]
    study = Study(models, create_uniform_inputs(3), correlation=correlation)
    result = study.run("sobol", 32)
    loaded = Study.load(study.save(tmp_path / "s.nc"))
    assert np.array_equal(loaded.inputs.correlation, correlation)
    xr.testing.assert_equal(loaded.run("sobol", 32), result)
    assert Study.load(tmp_path / "s.nc", models).cost("sobol", 32) == 0


def test_observed_outputs_round_trip(tmp_path):
    X = pd.DataFrame(RNG.random((200, 2)), columns=["a", "b"])
    study = Study(X=X, y=np.where(X.a > 0.5, "yes", "no"))
    result = study.run("sobol", 64)
    loaded = Study.load(study.save(tmp_path / "s.nc"))
    assert list(loaded.results) == ["sobol"]
    xr.testing.assert_equal(loaded.run("sobol", 64), result)


def test_model_runs_take_precedence_over_y_on_load(tmp_path):
    X = RNG.random((50, 3))
    study = Study(linear_model, X, X[:, 2], sampling="independent")
    result = study.run("morris", 8)
    xr.testing.assert_equal(Study.load(study.save(tmp_path / "s.nc")).run("morris", 8), result)


def test_study_without_model_cannot_be_extended(tmp_path):
    study = Study(linear_model, create_uniform_inputs(3))
    study.run("sobol", 16)
    with pytest.raises(MissingRunsError):
        Study.load(study.save(tmp_path / "s.nc")).run("sobol", 32)


@pytest.mark.parametrize(
    "other_model",
    [
        lambda x: linear_model(x) * 1.001,
        lambda x: linear_model(x) + (x[:, 2] > 0.98),
        lambda x: np.column_stack([linear_model(x)] * 2),
    ],
)
def test_different_model_is_rejected(tmp_path, other_model):
    study = Study(linear_model, create_uniform_inputs(3))
    study.run("sobol", 256)
    with pytest.raises(ModelError, match="different model"):
        Study.load(study.save(tmp_path / "s.nc"), other_model)


def test_same_model_is_verified_by_probe_rows(tmp_path):
    model = CountingModel(linear_model)
    study = Study(model, create_uniform_inputs(3))
    study.run("sobol", 256)
    path, initial_count = study.save(tmp_path / "s.nc"), model.row_count
    loaded = Study.load(path, model)
    assert list(loaded.results) == ["sobol"]
    assert model.row_count - initial_count == 52  # One probe for every 25 of the 1,280 runs.
    assert loaded.cost("sobol", 256) == 0


def test_stochastic_model_is_accepted(tmp_path):
    def noisy_model(x):
        return linear_model(x) + np.random.default_rng().normal(0, 0.01, len(x))

    study = Study(noisy_model, create_uniform_inputs(3))
    study.run("morris", 8)
    assert Study.load(study.save(tmp_path / "s.nc"), noisy_model).cost("morris", 8) == 0


def test_ingested_outputs_accept_only_their_model(tmp_path):
    def model(x):
        return np.column_stack([linear_model(x), x[:, 2]])

    study = Study(X=create_uniform_inputs(3))
    design = pd.read_csv(study.export(tmp_path / "d.csv", "morris", 8), index_col=0)
    study.ingest(pd.DataFrame(model(design.to_numpy()), design.index, ["a", "b"]).round(7))
    loaded = Study.load(study.save(tmp_path / "s.nc"), model)
    np.testing.assert_allclose(
        loaded.run("morris", 16).mu_star.T, [[1, 2, 0], [0, 0, 1]], atol=1e-5
    )
    with pytest.raises(ModelError, match="different model"):
        Study.load(tmp_path / "s.nc", lambda x: -model(x))


def test_unserializable_objects_warn_and_can_be_passed_to_load(tmp_path):
    def compute_peak(y):
        return y.max(axis=1)

    X = {"a": RampDistribution(a=0, b=1, name="ramp")(), "b": (0, 1)}
    study = Study(lambda x: x, X, output=compute_peak)
    result = study.run("sobol", 32)
    for action in (study.save, Study.load):
        with pytest.warns(UserWarning) as caught_warnings:
            loaded = action(tmp_path / "s.nc")
        assert "output function (compute_peak)" in str(caught_warnings[0].message)
        assert "'a', which are code" in str(caught_warnings[1].message)
    xr.testing.assert_equal(loaded.results["sobol"].to_dataset(), result)
    xr.testing.assert_equal(
        Study.load(tmp_path / "s.nc", X=X, output=compute_peak).run("sobol", 32), result
    )


def test_truncated_foreign_and_newer_files_are_rejected(tmp_path, monkeypatch):
    study = Study(linear_model, create_uniform_inputs(3))
    study.run("sobol", 64)
    contents = study.save(tmp_path / "s.nc").read_bytes()
    for data in (b"", b"a,b\n1,2\n", contents[: len(contents) // 2], contents[:-10]):
        (tmp_path / "bad.nc").write_bytes(data)
        with pytest.raises(InputError, match="not a saved study, or is truncated"):
            Study.load(tmp_path / "bad.nc")
    xr.Dataset({"a": 1}).to_netcdf(tmp_path / "other.nc", engine="h5netcdf")
    with pytest.raises(InputError, match="not a study"):
        Study.load(tmp_path / "other.nc")
    with monkeypatch.context() as patch:
        patch.setattr("gsa_widgets.io.netcdf.FORMAT_VERSION", 3)
        study.save(tmp_path / "new.nc")
    with pytest.raises(InputError, match="newer format"):
        Study.load(tmp_path / "new.nc")


def test_save_and_load_need_no_file_lock(tmp_path, monkeypatch):
    fcntl = pytest.importorskip("fcntl")
    study = Study(linear_model, create_uniform_inputs(3))
    result = study.run("morris", 8)
    drivers, open_hdf5_file = [], h5py.File.__init__

    def record_driver(file, *args, **options):
        open_hdf5_file(file, *args, **options)
        drivers.append(file.driver)

    monkeypatch.setattr(h5py.File, "__init__", record_driver)
    with study.save(tmp_path / "s.nc").open("rb") as file:
        fcntl.flock(file, fcntl.LOCK_EX)  # Any lock that HDF5 requests now fails.
        xr.testing.assert_equal(Study.load(tmp_path / "s.nc").run("morris", 8), result)
    assert set(drivers) == {"fileobj"}  # It takes no locks, unlike the default driver.
