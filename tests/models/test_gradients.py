"""Only a model that computes gradients is treated as one."""

from exact import create_uniform_inputs

from gsa_widgets import Study
from gsa_widgets.methods.convergence import compute_convergence_history


def test_finite_difference_dgsm_has_several_convergence_points():
    study = Study(lambda x: x[:, 0] ** 2 + x[:, 1], create_uniform_inputs(3))
    result = study.run("dgsm", 128)
    run_count = study.evaluations
    history = compute_convergence_history(study.create_context(), result)
    assert [step.attrs["n"] for step in history] == [16, 32, 64, 128]
    assert study.evaluations == run_count
