import gc
import gzip
import io
import threading
import weakref
from dataclasses import replace
from functools import wraps

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from sklearn.linear_model import LinearRegression
from ui.conftest import INPUTS, send_request

from gsa_widgets import GSAExplorer, InputError, MissingRunsError, ModelError, Study, groups
from gsa_widgets.methods import METHODS
from gsa_widgets.surrogates import model_selection
from gsa_widgets.ui import job


def wait_for_status(explorer):
    assert explorer.session.job.finished_event.wait(60)
    return explorer.get_state()["_status"]


def test_results_equal_those_of_headless_study(create_explorer, linear):
    explorer = create_explorer(methods=["sobol", "morris"], n={"sobol": 2048, "morris": 50}, seed=3)
    explorer.wait()
    study = Study(linear.model, INPUTS, seed=3)
    xr.testing.assert_identical(explorer.study.latest_results["sobol"], study.run("sobol", 2048))
    xr.testing.assert_identical(explorer.study.latest_results["morris"], study.run("morris", 50))
    assert explorer.study.evaluations == study.evaluations


def test_previews_grow_without_repeating_rows(create_explorer, linear):
    linear.block_calls()
    explorer = create_explorer(n=4096, probe_count=0)
    sizes = []
    explorer.session.publish_state = lambda keys: (
        "results" in keys and sizes.append(explorer.study.latest_results["sobol"].n)
    )
    linear.unblocked.set()
    explorer.wait()
    assert len(sizes) > 1 and sizes == sorted(set(sizes)) and sizes[-1] == 4096
    rows = np.concatenate(linear.rows)
    assert len(rows) == len(np.unique(rows, axis=0)) == 4096 * 6


def test_traits_update_study_and_follow_requests(create_explorer):
    explorer = create_explorer(methods=["sobol", "morris"], n={"sobol": 256, "morris": 32})
    observed = []
    explorer.observe(lambda change: observed.append((change.name, change.new)), ["groups", "n"])
    explorer.n = 512
    assert send_request(explorer, "group", names=["b", "a"]) == {"request": "r", "value": None}
    explorer.wait()
    assert observed == [("n", 512), ("groups", {"a + b": ["a", "b"]})]
    assert explorer.selection == ["a + b"]
    assert explorer.results["sobol"].ST.sel(input="a + b") == pytest.approx(1, abs=0.03)
    assert explorer.results["morris"].n == 64
    explorer.methods = ["morris"]
    assert explorer.n == 64
    explorer.groups = groups.blocks(2)
    assert explorer.groups == {"a..b": ["a", "b"], "c..d": ["c", "d"]}
    assert explorer.selection == []


@pytest.mark.parametrize(
    ("trait", "value", "message"),
    [
        ("groups", {"g": ["a", "nope"]}, "Unknown input 'nope'"),
        ("n", 0, "at least"),
        ("n", 2.5, "an integer"),
        ("n", None, "an integer"),
        ("n", 10**9, "limit"),
        ("methods", ["sobel"], "Did you mean 'sobol'"),
        ("methods", [], "at least one"),
        ("options", {"sobol": {"second": True}}, "Unknown option"),
        ("options", {"sobol": {"estimator": "none"}}, "Unknown estimator"),
        ("selection", 5, "Unknown input or group '5'"),
        ("selection", ["z"], "Unknown input or group 'z'"),
    ],
)
def test_invalid_trait_value_raises_and_changes_nothing(create_explorer, trait, value, message):
    explorer = create_explorer()
    explorer.wait()
    before, result = getattr(explorer, trait), explorer.study.latest_results["sobol"]
    with pytest.raises(InputError, match=message):
        setattr(explorer, trait, value)
    assert getattr(explorer, trait) == before
    assert explorer.study.latest_results["sobol"] is result


def test_outdated_result_is_not_published(create_explorer, linear):
    explorer = create_explorer()
    explorer.wait()
    linear.block_calls()
    explorer.groups = {"first": ["a", "b"]}
    assert linear.entered.wait(60)
    explorer.groups = {"second": ["b", "c"]}
    state = explorer.get_state()
    assert state["_results"][0]["epoch"] != state["_settings"]["epoch"]
    assert explorer.study.latest_results == {}
    published = []
    explorer.session.publish_state = lambda keys: published.extend(
        explorer.study.latest_results.values()
    )
    linear.unblocked.set()
    explorer.wait()
    assert {tuple(result.input.values) for result in published} == {("a", "second", "d")}


def test_stop_keeps_completed_runs_and_wait_resumes(create_explorer, linear):
    linear.block_calls()
    explorer = create_explorer(n=1024, probe_count=0)
    assert linear.entered.wait(60)
    explorer.stop()
    assert wait_for_status(explorer)["phase"] == "stopped"
    linear.unblocked.set()
    explorer.wait()
    assert sum(map(len, linear.rows)) == explorer.study.evaluations == 1024 * 6


def test_interrupt_in_wait_stops_job(create_explorer, linear):
    linear.block_calls()
    explorer = create_explorer()

    def raise_interrupt(timeout):
        raise KeyboardInterrupt

    explorer.session.job.finished_event.wait = raise_interrupt
    with pytest.raises(KeyboardInterrupt):
        explorer.wait()
    assert explorer.session.job.phase == "stopped"


def test_publish_error_does_not_block_later_jobs(create_explorer, linear):
    def raise_os_error(keys):
        raise OSError("the socket is closed")

    linear.block_calls()
    explorer = create_explorer()
    publish, explorer.session.publish_state = explorer.session.publish_state, raise_os_error
    linear.unblocked.set()
    with pytest.raises(OSError):
        explorer.wait()
    with pytest.raises(OSError):
        explorer.n = 512
    explorer.session.publish_state = publish
    wait_for_status(explorer)
    explorer.n = 1024
    assert wait_for_status(explorer)["phase"] == "done"


def test_primary_method_gets_most_evaluation_time(create_explorer, monkeypatch):
    runs = []

    def model(x):
        runs.append(len(x))
        return x[:, 0] + 2 * x[:, 1]

    # A fake clock that advances one second per run.
    monkeypatch.setattr(job, "perf_counter", lambda: float(sum(runs)))
    monkeypatch.setattr(Study, "seconds_per_run", 1.0)
    observed = {}
    add_result = Study.add_result

    def record_result(study, result):
        observed.setdefault((result.method, result.n), sum(runs))
        add_result(study, result)

    monkeypatch.setattr(Study, "add_result", record_result)
    create_explorer(
        model, INPUTS, n={"sobol": 512, "morris": 2048, "pearson": 8192}, background=False
    )
    assert observed["sobol", 512] < 1.5 * 512 * 6


def test_surrogate_is_fitted_in_background_and_dropped_if_unusable(create_explorer, monkeypatch):
    threads, select_model = set(), model_selection.select_model

    def record_thread(*args, **keywords):
        threads.add(threading.get_ident())
        return select_model(*args, **keywords)

    monkeypatch.setattr(model_selection, "select_model", record_thread)
    rng = np.random.default_rng(0)
    explorer = create_explorer(None, rng.random((150, 2)), rng.random(150))
    explorer.wait()
    assert threads and threading.get_ident() not in threads
    assert explorer.methods == list(explorer.study.advise().chosen)
    assert "sobol" not in explorer.methods
    assert "no better than its mean" in wait_for_status(explorer)["note"]


def test_undo_and_redo_make_no_model_runs(create_explorer):
    explorer = create_explorer()
    explorer.wait()
    first = explorer.study.latest_results["sobol"]
    send_request(explorer, "set_input", name="a", distribution="uniform", values=["0", "2"])
    explorer.wait()
    assert explorer.results["sobol"].ST[:2].values == pytest.approx([0.5, 0.5], abs=0.02)
    runs = explorer.study.evaluations
    explorer.undo()
    explorer.wait()
    xr.testing.assert_identical(explorer.study.latest_results["sobol"], first)
    explorer.redo()
    explorer.wait()
    assert explorer.study.inputs.input(0).high == 2
    assert explorer.study.evaluations == runs
    assert "no such step" in send_request(explorer, "redo")["error"]


def test_preview_returns_exact_cost_and_changes_nothing(create_explorer):
    explorer = create_explorer(probe_count=0)
    explorer.wait()
    preview = send_request(explorer, "preview", edit="group", args={"names": ["a", "c"]})["value"]
    assert (preview["runCount"], preview["unitCount"], explorer.groups) == (256, 3, {})
    send_request(explorer, "group", names=["a", "c"])
    assert wait_for_status(explorer)["cost"]["runCount"] == 256
    assert explorer.study.evaluations == 256 * 7


def test_slow_edit_needs_confirmation_or_wait(create_explorer, monkeypatch):
    explorer = create_explorer(probe_count=0)
    explorer.wait()
    monkeypatch.setattr(job, "CONFIRM_THRESHOLD_SECONDS", 0)
    explorer.n = 512
    status = wait_for_status(explorer)
    assert (status["phase"], status["cost"]["runCount"]) == ("confirm", 256 * 6)
    assert explorer.study.evaluations == 256 * 6
    explorer.wait()
    assert explorer.results["sobol"].n == 512


def evaluate_near_tie(x):
    return np.sin(40 * x[:, 0] * x[:, 2]) + 1.6 * np.sin(40 * x[:, 1] * x[:, 3]) * x[:, 1]


def test_run_until_converged_doubles_n_within_budget(create_explorer):
    explorer = create_explorer(evaluate_near_tie, INPUTS, methods=["sobol"], n=32)
    explorer.wait()
    before = explorer.study.evaluations
    send_request(explorer, "run_until_converged", budget=700)
    explorer.wait()
    assert "past the budget" in wait_for_status(explorer)["note"]
    assert (explorer.n, explorer.study.evaluations - before) == (128, 96 * 6)
    send_request(explorer, "run_until_converged", budget=10**6)
    explorer.wait()
    assert "is settled" in wait_for_status(explorer)["note"]
    assert explorer.n == explorer.results["sobol"].n > 128
    assert (explorer.results["sobol"].verdict == "matters").all()


def raise_if_a_is_large(x):
    if (x[:, 0] > 0.99).any():
        raise ZeroDivisionError("too large")
    return x[:, 0] + 2 * x[:, 1]


def test_model_error_reports_row_and_traceback(create_explorer):
    explorer = create_explorer(raise_if_a_is_large, INPUTS, methods=["sobol"], n=256)
    with pytest.raises(ModelError, match="too large"):
        explorer.wait()
    (failure,) = wait_for_status(explorer)["failures"]
    assert float(dict(failure["row"])["a"]) > 0.99
    assert "raise_if_a_is_large" in failure["traceback"].splitlines()[1]
    send_request(explorer, "set_settings", failed="drop")
    explorer.wait()
    assert explorer.results["sobol"].ST[1] == pytest.approx(0.8, abs=0.05)


def test_failure_message_omits_row_and_keeps_model_text(create_explorer):
    def raise_error(x):
        raise OSError("No solver. The first was removed.")

    explorer = create_explorer(raise_error, INPUTS, methods=["sobol"], n=256)
    with pytest.raises(ModelError, match="The row was"):
        explorer.wait()
    (failure,) = wait_for_status(explorer)["failures"]
    assert "The first was removed." in failure["message"]
    assert "The row was" not in failure["message"]


def test_rare_event_survives_constant_preview(create_explorer):
    explorer = create_explorer(lambda x: x[:, 0] > 0.9995, INPUTS, methods=["sobol"], n=8192)
    explorer.wait()
    assert explorer.results["sobol"].ST.idxmax() == "a"


def test_advised_method_that_misses_rare_event_is_excluded(create_explorer):
    explorer = create_explorer(lambda x: 1.0 * (x[:, 0] > 0.998), dict.fromkeys("abc", (0, 1)))
    explorer.wait()
    assert "sobol" in explorer.results
    assert ("morris" in explorer.results) != (
        "Morris is left out" in (wait_for_status(explorer)["note"] or "")
    )


def test_failing_method_does_not_stop_other_methods(create_explorer, monkeypatch):
    create_plan = wraps(METHODS["morris"].create_plan)(lambda *_, **__: 1 / 0)
    monkeypatch.setitem(METHODS, "morris", replace(METHODS["morris"], create_plan=create_plan))
    explorer = create_explorer(methods=["sobol", "morris", "pearson"])
    assert [failure["method"] for failure in wait_for_status(explorer)["failures"]] == ["morris"]
    assert set(explorer.results) == {"sobol", "pearson"}


def test_missing_outputs_are_reported_without_model(create_explorer):
    explorer = create_explorer(None, INPUTS, methods=["sobol"], n=64)
    with pytest.raises(MissingRunsError):
        explorer.wait()
    status = wait_for_status(explorer)
    assert (status["phase"], status["failures"]) == ("missing", [])
    assert "384 runs" in status["note"]


def test_background_false_evaluates_on_calling_thread(create_explorer):
    threads = set()

    def model(x):
        threads.add(threading.get_ident())
        return x.sum(axis=1)

    explorer = create_explorer(model, INPUTS, methods=["sobol"], n=64, background=False)
    explorer.n = 128
    assert explorer.results["sobol"].n == 128
    assert threads == {threading.get_ident()}


def test_explorer_adopts_and_follows_study(create_explorer, linear):
    study = Study(linear.model, INPUTS)
    first = study.run("sobol", 128, second_order=True)
    explorer = create_explorer(study)
    explorer.wait()
    assert (explorer.n, explorer.options) == (128, {"sobol": {"second_order": True}})
    assert study.latest_results["sobol"] is first
    study.run("morris", 20)
    explorer.wait()
    assert explorer.methods == ["sobol", "morris"]
    study.groups = {"g": ["a", "b"]}
    explorer.wait()
    assert explorer.groups == {"g": ["a", "b"]}
    assert (explorer.results["morris"].n, explorer.results["morris"].input[0]) == (20, "g")


def test_second_explorer_takes_study_and_first_gets_fork(create_explorer, linear):
    linear.block_calls()
    first = create_explorer(n=1024)
    study = first.study
    second = create_explorer(study)
    linear.unblocked.set()
    first.groups = {"g": ["a", "b"]}
    for explorer in (first, second, first):
        explorer.wait()
    assert second.study is study and (second.n, second.groups) == (1024, {})
    assert (first.results["sobol"].sizes["input"], study.results["sobol"].sizes["input"]) == (3, 4)
    assert study.evaluations == 1024 * 7


def test_in_place_trait_mutation_is_an_edit(create_explorer):
    explorer = create_explorer()
    explorer.methods.append("morris")
    explorer.groups["g"] = ["a", "b"]
    explorer.wait()
    assert explorer.results["morris"].input.values.tolist() == ["g", "c", "d"]


def test_traits_can_be_set_together(create_explorer):
    explorer = create_explorer()
    with explorer.hold_trait_notifications():
        explorer.n = 64
        explorer.groups = groups.blocks(2)
    explorer.wait()
    assert (explorer.n, explorer.methods) == (64, ["sobol"])
    assert list(explorer.groups) == ["a..b", "c..d"]
    assert (explorer.results["sobol"].n, explorer.results["sobol"].sizes["input"]) == (64, 2)


def test_wait_detects_refitted_model(create_explorer):
    X = pd.DataFrame(np.random.default_rng(0).random((200, 2)), columns=["a", "b"])
    model = LinearRegression().fit(X, X.a)
    explorer = create_explorer(model, X, methods=["sobol"], n=64, sampling="independent")
    explorer.wait()
    model.fit(X, X.b)
    explorer.wait()
    assert explorer.results["sobol"].ST.idxmax() == "b"


def test_close_releases_thread_and_study(linear):
    before = set(threading.enumerate())
    linear.block_calls()
    explorer = GSAExplorer(linear.model, INPUTS, methods=["sobol"], n=4096)
    assert linear.entered.wait(60)
    (thread,) = (t for t in set(threading.enumerate()) - before if t.name == "gsa-job")
    references = [weakref.ref(explorer), weakref.ref(explorer.study)]
    explorer.close()
    del explorer
    linear.unblocked.set()
    thread.join(60)
    gc.collect()
    assert not thread.is_alive() and len(linear.rows) == 1
    assert [reference() for reference in references] == [None, None]


def test_closed_explorer_is_not_kept_alive_by_its_study(linear):
    study = Study(linear.model, INPUTS)
    explorer = GSAExplorer(study, methods=["sobol"], n=64, background=False)
    session = weakref.ref(explorer.session)
    explorer.close()
    del explorer
    gc.collect()
    assert session() is None


def test_csv_download_holds_results_of_current_methods(create_explorer):
    explorer = create_explorer(methods=["morris", "sobol", "pearson"], n=32)
    explorer.wait()
    explorer.methods = ["morris", "sobol"]
    explorer.wait()
    content = gzip.decompress(send_request(explorer, "download_csv")["buffers"][0])
    table = pd.read_csv(io.BytesIO(content), encoding="utf-8-sig")
    assert table.method.unique().tolist() == ["morris", "sobol"]
    np.testing.assert_allclose(table.value[table["index"] == "ST"], explorer.results["sobol"].ST)


def test_invalid_arguments_leave_study_with_its_explorer(create_explorer):
    first = create_explorer()
    study = first.study
    with pytest.raises(InputError, match="Unknown input or group"):
        GSAExplorer(study, n=64, selection=["z"])
    assert first.study is study and create_explorer(study).n == 256


def test_path_as_model_names_study_load():
    with pytest.raises(InputError, match=r"GSAExplorer\(Study.load\('study.nc'\)\)"):
        GSAExplorer("study.nc")


@pytest.mark.parametrize("output", ["nope", lambda y: y.nope])
def test_invalid_output_is_one_failure_after_first_preview(create_explorer, linear, output):
    explorer = create_explorer(linear.model, INPUTS, output=output)
    (failure,) = wait_for_status(explorer)["failures"]
    assert "nope" in failure["message"]
    assert explorer.study.evaluations <= 1500


def test_slow_model_is_previewed_from_its_first_runs(create_explorer, monkeypatch):
    batch_sizes, run_counts = [], []

    def model(x):
        batch_sizes.append(len(x))
        return x[:, 0] + 2 * x[:, 1]

    # The model reports 100 ms for each row, once it has run.
    monkeypatch.setattr(Study, "seconds_per_run", property(lambda _: 0.1 if batch_sizes else None))
    add_result = Study.add_result

    def record_run_count(study, result):
        run_counts.append(study.evaluations)
        add_result(study, result)

    monkeypatch.setattr(Study, "add_result", record_run_count)
    explorer = create_explorer(model, INPUTS, methods=["sobol"], n=256, background=False)
    assert run_counts[0] == 4 * 6
    assert max(np.divide(run_counts[1:], run_counts[:-1])) <= 4
    assert explorer.study.evaluations == 256 * 6


@pytest.mark.parametrize("request_name", ["download_csv", "download_report"])
def test_export_of_outdated_results_names_the_cause(create_explorer, linear, request_name):
    explorer = create_explorer()
    explorer.wait()
    linear.block_calls()
    explorer.groups = {"both": ["a", "b"]}
    assert "no results under these settings" in send_request(explorer, request_name)["error"]
