"""The contract of results.h5 and summary.json, read as an outside script would."""

import hashlib
import json
import shutil

import h5py
import numpy as np
import pytest
import xarray
from sklearn.metrics import brier_score_loss, roc_auc_score
from support import make_table

import sweep

SEARCH, SIZES = "repeat inner combination", "repeat inner size"
AXES = {
    **dict.fromkeys(["grid/hidden", "grid/weight_decay", "grid/ensemble"], "combination"),
    **dict.fromkeys(["rows/source", "rows/outcome", "rows/outer_fold", "test/risk/ann", "test/risk/logistic"], "row"),
    "rows/inner_fold": "outer repeat row",
    **{f"search/{name}": f"outer {SEARCH}" for name in ("auc", "log_loss", "status", "objective", "iterations")},
    **dict.fromkeys(["search/chosen", "test/auc/ann", "test/auc/logistic"], "outer"),
    **dict.fromkeys(["variables/name", "final/variables/rank", "final/variables/kept"], "variable"),
    **dict.fromkeys(["variables/rank", "variables/kept"], "outer variable"),
    "variables/auc": f"outer {SIZES}",
    "final/variables/auc": SIZES,
    "final/search/auc": SEARCH,
    "final/search/chosen": "",
}


def test_documented_datasets_have_named_axes(reference):
    with xarray.open_datatree(reference.run / "results.h5", engine="h5netcdf") as tree:
        assert {name: " ".join(tree[name].dims) for name in AXES} == AXES
        assert tree["grid/hidden"].values.tolist() == ["0"] * 4 + ["3"] * 4
    with h5py.File(reference.run / "results.h5") as file:
        assert {name: " ".join(axis.label for axis in file[name].dims) for name in AXES} == AXES
        assert (
            file.attrs["data_sha256"] == hashlib.sha256(reference.study.with_name("table.csv").read_bytes()).hexdigest()
        )
        assert json.loads(file.attrs["study"])["training"]["optimizer"] == "lbfgs"


def test_results_match_scikit_learn(reference):
    results, summary = sweep.Results(reference.run), json.loads((reference.run / "summary.json").read_text())
    outcome, fold = results["rows/outcome"], results["rows/outer_fold"]
    np.testing.assert_array_equal(outcome, make_table()["died"][results["rows/source"]])
    np.testing.assert_array_equal(results["rows/inner_fold"][:, 0] == -1, [fold == 0, fold == 1])
    means = results["search/auc"].mean(axis=(1, 2))
    np.testing.assert_allclose(means[[0, 1], results["search/chosen"]], means.max(axis=1))
    assert np.sort(results["variables/rank"]).tolist() == [[1, 2, 3, 4, 5]] * 2
    for model in ("ann", "logistic"):
        risk, stated = results[f"test/risk/{model}"], summary["models"][model]
        aucs = [roc_auc_score(outcome[fold == index], risk[fold == index]) for index in (0, 1)]
        np.testing.assert_allclose(results[f"test/auc/{model}"], aucs)
        expected = [roc_auc_score(outcome, risk), np.mean(aucs), brier_score_loss(outcome, risk)]
        assert [stated["auc_pooled"], stated["auc"], stated["brier"]] == pytest.approx(expected)
        assert stated["auc_fold_mean"] == pytest.approx(stated["auc"])
        assert 0.6 < stated["auc_ci"][0] < stated["auc"] < stated["auc_ci"][1]
        assert f"{stated['auc']:.3f}" in reference.output
    assert 0 < summary["models"]["logistic"]["p_vs_ann"] < 1


@pytest.mark.parametrize(("name", "load"), [("results.h5", sweep.Results), ("model.h5", sweep.Model.load)])
def test_load_rejects_a_newer_or_corrupt_file(reference, tmp_path, name, load):
    path = tmp_path / name
    shutil.copy(reference.run / name, path)
    with h5py.File(path, "r+") as file:
        file.attrs["format_version"] = 99
    with pytest.raises(sweep.InputError, match="version 99.*Upgrade"):
        load(path)
    path.write_bytes(path.read_bytes()[:3000])
    with pytest.raises(sweep.InputError, match="damaged|corrupt"):
        load(path)
