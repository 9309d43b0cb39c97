"""A whole nested sweep of the registry, against GridSearchCV over bagged MLPClassifiers on the same cores."""

import os
import time
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.ensemble import BaggingClassifier
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import GridSearchCV, PredefinedSplit
from sklearn.preprocessing import StandardScaler

from benchmarks.harness import SEARCH_ONLY, run_study, write_registry_table
from benchmarks.peers import create_mlp
from sweep import Results

UNITS, DECAYS, SIZES = 14, [10, 20, 30, 45, 60], [1, 2, 3, 4, 5, 6]


def main(directory: Path) -> None:
    data, run = write_registry_table(directory), directory / "run"
    grid = {"hidden": [UNITS], "weight_decay": DECAYS, "ensemble": SIZES}
    sweep_seconds = run_study(run, {"data": data | {"encoding": "plain"}, "grid": grid} | SEARCH_ONLY).seconds

    results, table = Results(run), pd.read_csv(data["path"])
    y, inner = table.pop("died").to_numpy(), results["rows/inner_fold"][0, 0]
    x, train = StandardScaler().fit(table[inner >= 0]).transform(table), inner >= 0
    search = GridSearchCV(
        BaggingClassifier(
            create_mlp(UNITS, 0, tolerance=results.study.training.tolerance), bootstrap=False, random_state=0
        ),
        {"estimator__alpha": DECAYS, "n_estimators": SIZES},
        scoring="roc_auc",
        cv=PredefinedSplit(inner[train]),
        n_jobs=len(os.sched_getaffinity(0)),
    )
    os.environ["PYTHONWARNINGS"] = "ignore"
    start = time.perf_counter()
    search.fit(x[train], y[train])
    peer_seconds = time.perf_counter() - start
    auc = roc_auc_score(y[~train], search.predict_proba(x[~train])[:, 1])
    losses = np.mean([member.loss_ for member in search.best_estimator_.estimators_])
    print(f"sweep: {sweep_seconds:.1f} s for four outer folds, the final model and the report")
    print(
        f"scikit-learn: {peer_seconds:.0f} s for the first outer fold, "
        f"so {5 * peer_seconds / sweep_seconds:.0f}× ours for five such"
    )
    print(f"Test AUC there: {results.test_areas['ann'][0]:.4f} ours, {auc:.4f} theirs (refit objective {losses:.4f})")
    peer_aucs = search.cv_results_["mean_test_score"]
    print(f"Mean validation AUC: {results['search/auc'][0].mean():.4f} ours, {peer_aucs.mean():.4f} theirs")
