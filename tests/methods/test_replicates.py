import os
from functools import partial

import numpy as np
import pandas as pd
import pytest
from exact import RecordingModel, create_uniform_inputs, linear_model

from gsa_widgets import Levels, ModelError, Study


def create_noisy_model(seed=0, sd=0.5):
    rng = np.random.default_rng(seed)
    return lambda x: linear_model(x) + rng.normal(0, sd, len(x))


def test_replicates_give_each_index_a_standard_deviation():
    models = [lambda x, slope=slope: x[:, 0] + slope * x[:, 1] for slope in (1, 2, 3)]
    study = Study(models, create_uniform_inputs(3))
    result = study.run("morris")
    assert result.mu_star_replicates.dims == ("input", "replicate")
    assert result.mu_star_replicates[1].values == pytest.approx([1, 2, 3])
    assert result.mu_star.values == pytest.approx([1, 2, 0])
    assert result.mu_star_sd.values == pytest.approx([0, 1, 0], abs=1e-9)
    assert study.evaluations == 128 * 4
    # Between replicates Var(x1) = 1/12; the mean model has 5/12, less a third of that.
    share = (1 / 12) / (1 / 12 + 5 / 12 - 1 / 36)
    assert study.run("sobol").noise_share == pytest.approx(share, abs=0.01)


def test_output_selection_applies_to_each_replicate():
    models = [lambda x, k=k: {"p": k * x[:, 0], "q": k * x[:, 1]} for k in (1, 3)]
    study = Study(models, create_uniform_inputs(2))
    np.testing.assert_allclose(study.run("morris").mu_star, 2 * np.eye(2))
    chosen = study.run("morris", output=lambda y: y.q).mu_star_replicates
    np.testing.assert_allclose(chosen, [[0, 0], [1, 3]])


def test_replicates_must_agree_on_their_outputs_and_fail_together():
    with pytest.raises(ModelError, match=r"model\[1\] returns"):
        Study([linear_model, lambda x: x], create_uniform_inputs(3)).run("morris")
    models = [lambda x: x[0], lambda x: x[0] if x[1] < 0.9 else 1 / 0]
    result = Study(models, create_uniform_inputs(2), vectorized=False, failed="drop").run("morris")
    assert result.dropped > 0
    assert result.mu_star.values == pytest.approx([1, 0])


@pytest.mark.parametrize(
    "model",
    [
        create_noisy_model,
        lambda seed: [create_noisy_model(seed)] * 3,
        lambda seed: [create_noisy_model(seed), create_noisy_model(seed + 9)],
    ],
)
def test_noise_is_not_attributed_to_inputs(model):
    study, *others = (Study(model(seed), create_uniform_inputs(3), seed=seed) for seed in range(4))
    result = study.run("sobol", 4096)
    results = [result, *(other.run("sobol", 4096) for other in others)]
    assert result.noise_share == pytest.approx(0.25 / (0.25 + 5 / 12), abs=0.02)
    for name in ("S1", "ST"):
        # One result has a standard error of up to 0.035.
        assert np.mean([r[name] for r in results], 0) == pytest.approx([0.2, 0.8, 0], abs=0.05)
    assert result.verdict[2] != "matters"
    assert "noisy" in result.notes
    screened = study.run("morris", 512)
    assert screened.mu_star_low[2] == 0
    assert screened.verdict[1] == "matters"
    evaluation_count = study.evaluations
    assert study.run("sobol", 4096).identical(result)
    assert study.evaluations == evaluation_count


def test_intervals_cover_for_a_stochastic_model():
    inputs = create_uniform_inputs(2) | {"x2": Levels([0, 1])}
    results = [
        Study(create_noisy_model(seed), inputs, seed=seed).run("sobol", 256) for seed in range(30)
    ]
    covered = [(r.ST_low <= [0.2, 0.8, 0]) & (r.ST_high >= [0.2, 0.8, 0]) for r in results]
    assert np.mean(covered) >= 0.9


def draw_from_system(count):
    return np.frombuffer(os.urandom(4 * count), "u4") / 2**32


def test_noise_from_outside_python_is_subtracted():
    def model(x):
        return np.exp(3 * x[:, 0]) * 2 * draw_from_system(len(x))

    result = Study(model, create_uniform_inputs(3)).run("sobol", 16384)
    assert result.ST.values == pytest.approx([1, 0, 0], abs=0.25)


#: Each maps a generator and rows to outputs that do not depend on x2.
NOISY_MODELS = {
    "additive": lambda rng, x: linear_model(x) + rng.normal(0, 0.5, len(x)),
    "multiplicative": lambda rng, x: np.exp(3 * x[:, 0]) * 2 * rng.random(len(x)),
    "poisson": lambda rng, x: rng.poisson(3 * linear_model(x)),
    "regional": lambda rng, x: x[:, 0] + (abs(x[:, 1] - 0.5) < 0.05) * rng.normal(size=len(x)),
    "bernoulli": lambda rng, x: rng.random(len(x)) < 0.2 * x[:, 0],
}


@pytest.mark.parametrize("is_ingested", [False, True])
@pytest.mark.parametrize("method", ["sobol", "morris"])
@pytest.mark.parametrize("name", NOISY_MODELS)
def test_unused_input_seldom_matters(name, method, is_ingested, tmp_path):
    verdicts = []
    for seed in range(10):
        generator, inputs = np.random.default_rng(seed), create_uniform_inputs(3)
        model = partial(NOISY_MODELS[name], generator)
        study = Study(None if is_ingested else model, inputs, seed=seed)
        if is_ingested:
            design = pd.read_csv(study.export(tmp_path / "design.csv", method, 512), index_col=0)
            study.ingest(pd.DataFrame({"run_id": design.index, "y": 1.0 * model(design.values)}))
        result = study.run(method, 512)
        assert result.noise_share > 0
        verdicts.append(result.verdict[2].item())
    assert verdicts.count("matters") <= 1


def test_rare_noise_is_found_among_the_outliers():
    for seed in range(5):
        generator = np.random.default_rng(seed)

        def model(x, generator=generator):
            return x[:, 0] + 10 * (generator.random(len(x)) < 0.003)

        assert "noise_share" in Study(model, create_uniform_inputs(3), seed=seed).run("sobol")


def test_ingested_noise_is_subtracted_from_the_optional_repeats(tmp_path):
    inputs = create_uniform_inputs(3)
    design = pd.read_csv(Study(X=inputs, probe_count=1000).export(tmp_path / "design.csv", n=4096))
    runs = design.assign(y=create_noisy_model()(design[[*inputs]].values))
    study = Study(X=inputs)
    assert study.ingest(runs[:-1000]).missing == 0
    assert "noise_share" not in study.run("sobol", 4096)
    study.ingest(runs[-1000:])
    result = study.run("sobol", 4096)
    assert result.noise_share == pytest.approx(0.25 / (0.25 + 5 / 12), abs=0.04)
    assert result.ST.values == pytest.approx([0.2, 0.8, 0], abs=0.07)
    assert result.verdict.values.tolist() == ["matters", "matters", "cannot tell yet"]


@pytest.mark.parametrize(("stochastic", "expected"), [(False, 2560), (True, 2560 + 640)])
def test_stochastic_argument_replaces_the_noise_probes(stochastic, expected):
    model = RecordingModel(create_noisy_model())
    study = Study(model, create_uniform_inputs(3), stochastic=stochastic)
    assert study.cost("sobol", 512) == expected
    assert ("noise_share" in study.run("sobol", 512)) == stochastic
    assert model.row_count == expected


def test_loaded_study_subtracts_the_same_noise_without_its_model(tmp_path):
    study = Study(create_noisy_model(), create_uniform_inputs(3))
    result = study.run("sobol", 256)
    assert Study.load(study.save(tmp_path / "study.nc")).run("sobol", 256).identical(result)


def test_cost_includes_the_repeats_of_a_stochastic_model():
    model = RecordingModel(create_noisy_model())
    study = Study(model, create_uniform_inputs(3))
    study.run("sobol", 512)
    previous_count, expected = model.row_count, study.cost("sobol", 2048)
    study.run("sobol", 2048)
    assert model.row_count - previous_count == expected


@pytest.mark.parametrize("replicate_count", [1, 3])
def test_noise_of_a_model_that_is_seeded_in_each_call_is_subtracted(replicate_count):
    def model(x):
        return x[:, 0] + np.random.default_rng(42).normal(0, 0.3, len(x))

    study = Study([model] * 3 if replicate_count > 1 else model, create_uniform_inputs(3))
    for n in (1024, 4096):
        result = study.run("sobol", n)
        assert result.ST.values == pytest.approx([1, 0, 0], abs=0.15)
    assert (study.run("morris").mu_star_low.values[1:] == 0).all()


def test_offset_of_a_whole_call_is_not_subtracted():
    rng = np.random.default_rng(0)
    study = Study(lambda x: x[:, 0] + rng.normal(0, 0.1), create_uniform_inputs(3))
    assert study.run("sobol").ST.values == pytest.approx([1, 0, 0], abs=0.15)


@pytest.mark.parametrize(("method", "name"), [("sobol", "ST_low"), ("morris", "mu_star_low")])
def test_unused_discrete_input_seldom_matters(method, name):
    rng, inputs = np.random.default_rng(0), {name: Levels([0, 1]) for name in "abc"}

    def model(x):
        return x[:, 0] + rng.normal(0, 0.3, len(x))

    bounds = [Study(model, inputs, seed=seed).run(method)[name][2] for seed in range(60)]
    assert np.mean(np.array(bounds) > 0.01) <= 0.05
