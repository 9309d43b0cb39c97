import inspect
import subprocess
import sys

import numpy as np
import pytest
import torch
from matplotlib.figure import Figure
from sklearn.datasets import make_moons
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks
from support import (
    SEARCH_ONLY,
    SMALL,
    assert_bitwise_identical,
    make_context,
    make_table,
    merge_studies,
    run_in_process,
)

import sweep
from sweep.api.planning import estimate_plan
from sweep.stages.feature_selection.ranking import Ranking


def test_unguarded_script_on_a_data_frame_matches_the_command(reference, tmp_path):
    script = f"""
import sys, pandas, sweep
print("started")
sweep.run({SMALL!r}, "run", data=pandas.read_csv({str(reference.study.with_name("table.csv"))!r}), workers=2)
assert "torch" not in sys.modules
"""
    (tmp_path / "script.py").write_text(script)
    assert subprocess.check_output([sys.executable, "script.py"], cwd=tmp_path, text=True) == "started\n"
    assert_bitwise_identical(tmp_path / "run", reference.run)


def test_public_signatures_can_be_inspected():
    public = [getattr(module, name) for module in (sweep, sweep.stats) for name in module.__all__]
    methods = [member for cls in public if inspect.isclass(cls) for member in vars(cls).values()]
    signatures = [inspect.signature(member) for member in public + methods if inspect.isfunction(member)]
    assert len(signatures) > 30


@pytest.mark.parametrize("hidden", [[0, 4, 30], [30, [2, 2]]])
def test_plan_total_lies_within_its_range(hidden):
    plan = estimate_plan(make_context(make_table(), {"grid": {"hidden": hidden}}))
    least, most = plan.estimate_range(1)
    assert least - 1e-9 <= plan.estimate_seconds(1) <= most + 1e-9
    assert least < most


def test_plan_range_is_a_point_when_candidates_have_one_size():
    study = {"data": {"outcome": "died"}, "grid": {"hidden": [4], "ensemble": [2]}}
    plan = sweep.plan(study, data=make_table())
    assert plan.estimate_range(1) == pytest.approx([plan.estimate_seconds(1)] * 2)
    assert repr(plan).startswith("Plan(4 candidates")


def test_plan_subtracts_reused_results(reference):
    plan = sweep.plan(reference.study, reuse=reference.run)
    assert list(plan.core_seconds) == ["report"]
    assert "(100%)" in plan.reuse


def test_results_match_the_runs_files(reference):
    results = sweep.Results(reference.run)
    assert results.chosen["fold"].tolist() == ["0", "1", "final"]
    assert results.search.groupby("fold")["auc"].max().tolist() == pytest.approx(list(results.chosen["validation_auc"]))
    assert list(results.predictions) == ["patient", "source", "outcome", "outer_fold", "ann", "logistic"]
    mean_ranks = dict(zip(results["variables/name"], results["variables/rank"].mean(axis=0), strict=True))
    assert results.ranking["mean_rank"].tolist() == [mean_ranks[name] for name in results.ranking["variable"]]
    assert results.ranking["mean_rank"].is_monotonic_increasing
    assert set(results.tables) == {path.stem for path in reference.run.glob("tables/*.csv")}
    assert set(results.figures) == {path.stem for path in reference.run.glob("figures/*.svg")}
    assert isinstance(results.figures["roc"], Figure)


@pytest.mark.parametrize(("hidden", "activation"), [(0, "tanh"), (3, "tanh"), ([3, 2], "logistic")])
def test_saved_model_gives_the_trained_risks(tmp_path, hidden, activation):
    study = {
        "grid": {"hidden": [hidden], "weight_decay": [0.3], "ensemble": [3]},
        "training": {"activation": activation},
    }
    context = make_context(make_table(), SEARCH_ONLY, study)
    trained = run_in_process(context)[-1].get(sweep.Model)
    trained.save(tmp_path / "model.h5")
    model, expected = sweep.Model.load(tmp_path / "model.h5"), trained.predict_risk(context.cohort.values)
    np.testing.assert_array_equal(model.predict(make_table())["risk"], expected)
    is_complete = make_table()["lab"].notna().to_numpy()  # the module does not integrate out missing values
    module_risks = model.to_torch()(torch.tensor(model.encode(make_table()))).detach().numpy()
    np.testing.assert_allclose(module_risks[is_complete], expected[is_complete], atol=1e-5)


def test_torch_engine_study_matches_the_cpu_engine():
    study = merge_studies(SMALL, {"grid": {"hidden": [0]}, "bootstrap": {"samples": 10}})
    cpu, on_torch = (
        run_in_process(make_context(make_table(), study, {"training": {"engine": name}})) for name in ("cpu", "torch")
    )
    np.testing.assert_allclose(on_torch[0].test_risks["ann"], cpu[0].test_risks["ann"], atol=2e-3)
    assert on_torch[-1].get(Ranking).order == cpu[-1].get(Ranking).order


EXPECTED_FAILURES = {"check_sample_weight_equivalence_on_dense_data": "It asks for 1e-7, and the engine is float32"}


@parametrize_with_checks([sweep.EnsembleClassifier(4, 0.3, 2)], expected_failed_checks=lambda _: EXPECTED_FAILURES)
def test_estimator_passes_scikit_learn_checks(estimator, check):
    check(estimator)


def test_default_estimator_passes_scikit_learn_checks():
    from sklearn.utils.estimator_checks import check_estimator

    outcomes = check_estimator(
        sweep.EnsembleClassifier(), expected_failed_checks=EXPECTED_FAILURES, on_fail=None, on_skip=None
    )
    assert [outcome["check_name"] for outcome in outcomes if outcome["status"] == "failed"] == []


def test_sample_weights_equal_repeated_rows():
    x, y = make_moons(200, noise=0.3, random_state=0)
    counts = np.random.default_rng(0).integers(4, size=200)
    weighted, repeated = (
        sweep.EnsembleClassifier(4, 1.0, 2, tolerance=1e-7, iterations=2000, random_state=0) for _ in "ab"
    )
    weighted.fit(x, y, counts)
    repeated.fit(x.repeat(counts, axis=0), y.repeat(counts))
    np.testing.assert_allclose(weighted.predict_proba(x), repeated.predict_proba(x), atol=1e-3)


def test_weight_decay_equals_scikit_learn_alpha():
    x, y = make_moons(300, noise=0.3, random_state=0)
    peer = MLPClassifier((1,), "tanh", solver="lbfgs", alpha=2.0, tol=1e-9, max_iter=2000, random_state=0).fit(x, y)
    assert sweep.EnsembleClassifier(1, 2.0, 1, random_state=0).fit(x, y).loss_ == pytest.approx(peer.loss_, rel=1e-4)


def test_estimator_works_in_a_nested_grid_search():
    x, y = make_moons(300, noise=0.2, random_state=0)
    pipeline = make_pipeline(StandardScaler(), sweep.EnsembleClassifier(weight_decay=0.1, random_state=0))
    search = GridSearchCV(pipeline, {"ensembleclassifier__hidden": [0, np.int64(6), (4, 3)]}, scoring="roc_auc", cv=3)
    assert search.fit(x, np.array(["no", "yes"])[y]).best_params_["ensembleclassifier__hidden"] != 0
    assert cross_val_score(search, x, y, cv=2).mean() > 0.93
