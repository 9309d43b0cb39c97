"""How each baseline of `config.models` is fitted."""

from typing import NamedTuple

from sweep.stages.baselines.base import Fitter
from sweep.stages.baselines.boosted_trees import BOOSTED_TREES
from sweep.stages.baselines.logistic import LOGISTIC, SPLINE
from sweep.stages.baselines.naive_bayes import NAIVE_BAYES


class Baseline(NamedTuple):
    """A fitter on all variables, or on those that the network selected."""

    fitter: Fitter
    uses_selected_variables: bool = False
    has_odds_ratios: bool = False


# `committee` and `best_few` combine other models: see `testing.py`.
BASELINES = {
    "logistic": Baseline(LOGISTIC),
    "logistic_kept": Baseline(LOGISTIC, uses_selected_variables=True, has_odds_ratios=True),
    "spline": Baseline(SPLINE),
    "boosted_trees": Baseline(BOOSTED_TREES),
    "naive_bayes": Baseline(NAIVE_BAYES, has_odds_ratios=True),
}
FITTERS = {baseline.fitter.identifier: baseline.fitter for baseline in BASELINES.values()}
