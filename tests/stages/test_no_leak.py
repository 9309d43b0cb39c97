import numpy as np
import pandas as pd
import pytest
from support import SEARCH_ONLY, make_context, make_table

from sweep import stats
from sweep.records import to_dict
from sweep.stages.feature_selection.ranking import Ranking
from sweep.stages.pipeline import Pipeline
from sweep.stages.refit import Refit
from sweep.stages.reliability import Reliability
from sweep.stages.search.selection import SearchResult
from sweep.workflow.replay import run_serially
from sweep.workflow.serialization import serialize

BASE = {
    "folds": {"by": "centre", "inner": 3},
    "grid": {"hidden": [0, 3], "weight_decay": [1, 3], "ensemble": [1, 2]},
    "bootstrap": {"samples": 0},
    "rivals": {"models": []},
}
STUDIES = {
    "backward with every baseline": {
        "rivals": {"models": ["logistic", "logistic_kept", "spline", "boosted_trees", "naive_bayes", "best_few"]}
    },
    "plain, in large steps": {"data": {"encoding": "plain", "missing_flags": True}, "variables": {"step": 0.5}},
    "race": {"grid": {"weight_decay": {"from": 0.1, "to": 30, "steps": 12}, "strategy": "race"}},
    "drop one, auto decay, groups": {
        "variables": {"method": "drop_one"},
        "grid": {"weight_decay": "auto"},
        "folds": {"group": "family"},
    },
    "permutation": {"variables": {"method": "permutation"}},
    "univariate": {"variables": {"method": "univariate"}},
    "screening and sgd": {
        "variables": {"method": "sensitivity", "screen": 0.05},
        "training": {"optimizer": "sgd", "early_stopping": 0.2, "restarts": 2},
    },
    "horizon and imputation": {
        "data": {"time": "months", "horizon": 6, "impute": "regression", "log": ["lab"], "rare_levels": 60}
    },
    "reliability": {"reliability": {"transductive": True, "steps": [["age"], ["lab", "ward"]]}},
}


def run_first_fold(table, study):
    """Return all that the first outer fold learnt, and its risks for the unchanged test rows."""
    context = make_context(table, BASE, {"data": {"exclude": ["patient", "family", "months"]}}, study)
    fold = run_serially(context, Pipeline(context).run_fold(0))
    search, refit = fold.get(SearchResult), fold.get(Refit)
    learnt = [
        to_dict(search.scores),
        search.best_index,
        vars(fold.get(Ranking)),
        refit.weights,
        refit.intercept,
        refit.slope,
    ]
    risks = list(fold.test_risks.values())
    if context.study.reliability.transductive:
        reliability = fold.get(Reliability)
        learnt.append(reliability.threshold)
        risks += [reliability.divergence, *reliability.stepwise_risks]
    return serialize(learnt), np.array(risks)[:, :15]


@pytest.mark.parametrize("name", STUDIES)
def test_fold_learns_nothing_from_its_test_rows(name):
    generator = np.random.default_rng(5)
    table = make_table(390).assign(
        centre=np.repeat(list("abc"), 130), family=np.arange(390) // 2, months=generator.uniform(1, 20, 390).round(1)
    )
    changed, rows = table.copy(), table.index[15:130]
    changed.loc[:129, "died"] = 1 - table["died"][:130]
    changed.loc[rows, ["age", "noise", "months"]] *= 3
    changed.loc[rows, ["lab", "smoker", "ward"]] = np.nan, "yes", "annex"
    (before, risks_before), (after, risks_after) = (run_first_fold(t, STUDIES[name]) for t in (table, changed))
    assert before == after
    np.testing.assert_allclose(risks_after, risks_before, rtol=1e-9)

    changed.loc[200, "age"] += 30
    assert run_first_fold(changed, STUDIES[name])[0] != before


@pytest.mark.parametrize(("variable_count", "method"), [(20, "none"), (100, "backward")])
def test_pure_noise_gives_a_test_auc_near_one_half(variable_count, method):
    generator = np.random.default_rng(0)
    table = pd.DataFrame(generator.normal(size=(600, variable_count))).add_prefix("x").assign(died=np.arange(600) % 2)
    study = {"grid": {"hidden": [0, 2], "ensemble": [1]}, "variables": {"method": method, "step": 0.2}}
    context = make_context(table, SEARCH_ONLY, study, {"folds": {"inner": 3}})
    *outer, _ = run_serially(context, Pipeline(context).run())
    outcome = context.cohort.outcome
    aucs = [
        stats.auc(outcome[test], fold.test_risks["ann"]) for test, fold in zip(context.folds.test, outer, strict=True)
    ]
    assert np.mean(aucs) == pytest.approx(0.5, abs=0.06)
    if method != "none":  # the validation AUC that selected the variables is optimistically biased
        assert np.nanmax(outer[0].get(Ranking).auc.mean(axis=0)) > 0.6
