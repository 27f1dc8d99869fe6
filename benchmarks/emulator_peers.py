"""OpenTURNS' sparse polynomial chaos and Gaussian process, on an optimised Latin hypercube.

Both see standardised inputs: uniform on (-1, 1), or the normal score of a normal or lognormal.
"""

from contextlib import suppress
from itertools import product

import numpy as np
import openturns as ot
from emulator_problems import estimate_by_brute_force, map_to_inputs
from scipy import spatial, stats

MAX_TERMS, MAX_DEGREE, MAX_DEGREES_WITHOUT_GAIN = 1800, 14, 2
ot.Log.Show(ot.Log.NONE)
ot.TBB.Disable()


def standardize_distributions(distributions):
    return [
        stats.uniform(-1, 2) if x.dist.name == "uniform" else stats.norm() for x in distributions
    ]


def sample_latin_hypercube(d, n, seed):
    ot.RandomGenerator.SetSeed(seed)
    experiment = ot.LHSExperiment(ot.JointDistribution([ot.Uniform(0, 1)] * d), n, True, True)
    annealing = ot.SimulatedAnnealingLHS(experiment, ot.SpaceFillingC2(), ot.GeometricProfile())
    return np.array(annealing.generate())


def estimate_with_chaos(function, distributions, u):
    """Select terms by LARS, and the degree and q-norm by the corrected leave-one-out error."""
    standard, d = standardize_distributions(distributions), len(distributions)
    x, y = map_to_inputs(u, standard), function(map_to_inputs(u, distributions))[:, None]
    marginals = [ot.Normal() if s.dist.name == "norm" else ot.Uniform() for s in standard]
    families = [
        ot.HermiteFactory() if s.dist.name == "norm" else ot.LegendreFactory() for s in standard
    ]
    selection = ot.LeastSquaresMetaModelSelectionFactory(ot.LARS(), ot.CorrectedLeaveOneOut())
    fits = []
    for enumeration in (
        ot.LinearEnumerateFunction(d),
        ot.HyperbolicAnisotropicEnumerateFunction(d, 0.6),
    ):
        basis, errors = ot.OrthogonalProductPolynomialFactory(families, enumeration), []
        for degree in range(2, MAX_DEGREE + 1):
            if (size := enumeration.getBasisSizeFromTotalDegree(degree)) > MAX_TERMS:
                break
            strategies = ot.FixedStrategy(basis, size), ot.LeastSquaresStrategy(selection)
            algorithm = ot.FunctionalChaosAlgorithm(
                x, y, ot.JointDistribution(marginals), *strategies
            )
            algorithm.run()
            errors.append(min(algorithm.getResult().getErrorHistory()))
            fits.append((errors[-1], algorithm.getResult()))
            if len(errors) - 1 - np.argmin(errors) >= MAX_DEGREES_WITHOUT_GAIN:
                break
    indices = ot.FunctionalChaosSobolIndices(min(fits, key=lambda fit: fit[0])[1])
    getters = indices.getSobolIndex, indices.getSobolTotalIndex
    return np.array([[get_index(j) for j in range(d)] for get_index in getters])


def estimate_with_process(function, distributions, u, truth, initial_scale):
    """Fit anisotropic Matern 5/2 and Gaussian kernels with two optimisers, and keep the likeliest.

    The true function is the control variate of the integration, whose error would otherwise count
    against the peer.
    """
    standard, d = standardize_distributions(distributions), len(distributions)
    x, y = map_to_inputs(u, standard), function(map_to_inputs(u, distributions))
    fits, scale = [], [initial_scale] * d
    for is_matern, optimizer in product((True, False), (ot.Cobyla(), ot.TNC())):
        kernel = ot.MaternModel(scale, 2.5) if is_matern else ot.SquaredExponential(scale)
        kernel.setNuggetFactor(1e-10)
        trend = ot.ConstantBasisFactory(d).build()
        fitter = ot.GaussianProcessFitter(x, stats.zscore(y)[:, None], kernel, trend)
        fitter.setOptimizationBounds(ot.Interval([0.1] * d, [300.0] * d))
        fitter.setOptimizationAlgorithm(optimizer)
        with suppress(RuntimeError):  # TNC's line search can fail.
            fitter.run()
            fits.append(fitter.getResult())
    regression = ot.GaussianProcessRegression(
        max(fits, key=lambda fit: fit.getOptimalLogLikelihood())
    )
    regression.run()
    predict = create_predictor(regression.getResult(), x)
    error = estimate_by_brute_force(predict, standard)
    return truth + error - estimate_by_brute_force(function, distributions)


def create_predictor(result, x):
    """Return the metamodel in NumPy, which is several times faster."""
    kernel, weights = result.getCovarianceModel(), np.ravel(result.getCovarianceCoefficients())
    scale, is_matern = np.array(kernel.getScale()), "Matern" in str(kernel)

    def predict(rows):
        squares = spatial.distance.cdist(rows / scale, x / scale, "sqeuclidean")
        if not is_matern:
            return np.exp(-squares / 2) @ weights
        r = np.sqrt(5 * squares)
        return (1 + r + 5 / 3 * squares) * np.exp(-r) @ weights

    rows = (x[1:] + x[:-1]) / 2
    expected = np.ravel(result.getMetaModel()(rows))
    assert np.allclose(stats.zscore(predict(rows)), stats.zscore(expected), atol=1e-3)
    return predict
