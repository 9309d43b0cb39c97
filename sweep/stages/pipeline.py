"""The whole study as straight-line code: the same procedure for each outer fold, and for the final model."""

from collections import Counter
from dataclasses import replace

from sweep.config.models import NETWORK
from sweep.stages import intervals, odds_ratios, predictions, recalibration, refit, reliability
from sweep.stages.baselines import testing
from sweep.stages.feature_selection import ranking, screening
from sweep.stages.search import selection
from sweep.workflow.combinators import Workflow, gather, gather_pair
from sweep.workflow.context import Context
from sweep.workflow.costs import CostModel
from sweep.workflow.grid import Candidate, Grid, count_trained_members
from sweep.workflow.stage import FoldResults

STAGES = [
    screening.STAGE,
    selection.STAGE,
    recalibration.STAGE,
    ranking.STAGE,
    refit.STAGE,
    testing.STAGE,
    odds_ratios.STAGE,
    intervals.STAGE,
    reliability.STAGE,
    predictions.STAGE,
]
# These precede the search and take seconds, so a scheduler runs them itself before it divides the work.
PRELIMINARY_STAGES = {screening.STAGE.name}


class Pipeline:
    """One pass through a study."""

    def __init__(self, context: Context) -> None:
        self.context, self.grid = context, Grid.from_study(context.study)
        self.cost_models = [CostModel.from_context(context, outer) for outer in range(context.final + 1)]
        self._searches: dict[int, selection.Search] = {}
        self._best_candidates: dict[int, Candidate] = {}
        self._stage_costs: dict[tuple[int, Candidate], dict[str, float]] = {}

    def run(self) -> Workflow[list[FoldResults]]:
        """Return the results of every outer fold, with the final model's last."""
        # The final model has the most rows and the most stages, so its tasks go first.
        final, *outer = yield from gather(map(self.run_fold, [self.context.final, *range(self.context.final)]))
        return [*outer, final]

    def run_searches(self) -> Workflow[list[selection.SearchResult]]:
        """Run only as far as the search of every outer fold."""

        def run_search(costs: CostModel) -> Workflow[selection.SearchResult]:
            return (yield from self._run_search(costs, (yield from screening.run_screening(costs))))

        return gather(map(run_search, self.cost_models))

    def get_search(self, outer: int) -> selection.Search:
        """Return the search of outer fold `outer`, which has no scores if it has not started."""
        return self._searches.get(outer) or selection.Search(self.cost_models[outer], self.context.all_variables)

    def run_fold(self, outer: int) -> Workflow[FoldResults]:
        """Run every stage for outer fold `outer`."""
        costs = self.cost_models[outer]
        screened = yield from screening.run_screening(costs)
        fold, risks = yield from gather_pair(
            self._run_network(costs, screened), testing.run_independent_baselines(costs)
        )
        fold.test_risks = testing.combine_risks(self.context, fold.test_risks | risks)
        return fold

    def _run_search(self, costs: CostModel, screened: screening.Screening | None) -> Workflow[selection.SearchResult]:
        self._searches[costs.outer] = selection.Search(
            costs, screening.select_screened_variables(self.context, screened)
        )
        return self._searches[costs.outer].run()

    def _run_network(self, costs: CostModel, screened: screening.Screening | None) -> Workflow[FoldResults]:
        context, fold = self.context, FoldResults()
        variables = screening.select_screened_variables(context, screened)
        search = yield from self._run_search(costs, screened)
        self._best_candidates[costs.outer] = candidate = self.grid[search.best_index]

        slope, ranked = yield from gather_pair(
            recalibration.estimate_slope(costs, variables, candidate),
            ranking.run_ranking(costs, variables, candidate, search.scores.auc[:, search.best_index], screened),
        )
        fitted = yield from refit.run_refit(costs, ranked.selected, candidate, slope)
        for result in (search, ranked, fitted):
            fold.add(result)

        threshold = None
        if context.study.reliability.transductive:
            fold.add(transduction := (yield from reliability.run_reliability(costs, fitted)))
            threshold = transduction.threshold
        if costs.is_final:
            fold.add((yield from odds_ratios.run_odds_ratios(costs, fitted)))
            model = yield from intervals.run_intervals(costs, fold)
            fold.add(replace(model, reliability_threshold=threshold))
        else:
            fold.test_risks = yield from testing.run_dependent_baselines(costs, search, ranked.selected, slope)
        fold.test_risks[NETWORK] = fitted.test_risks
        return fold

    def estimate_stage_costs(self, size_quantile: float = 0.5) -> dict[str, float]:
        """Return the whole study's core-seconds by stage.

        Where the best candidate is not yet known, it is assumed to lie at `size_quantile` of the grid's sizes.
        """
        totals: Counter[str] = Counter()
        assumed = self.get_candidate_by_size(size_quantile)
        for costs in self.cost_models:
            key = (costs.outer, self._best_candidates.get(costs.outer, assumed))
            if key not in self._stage_costs:
                self._stage_costs[key] = {stage.name: stage.estimate_cost(costs, key[1]) for stage in STAGES}
            totals.update(self._stage_costs[key])
        return dict(totals)

    def estimate_total_cost(self) -> float:
        """Return the whole study's core-seconds. The estimate improves once the best candidates are known."""
        return sum(self.estimate_stage_costs().values())

    def get_candidate_by_size(self, quantile: float) -> Candidate:
        """Return the candidate at `quantile` of both the architectures' and the ensembles' sizes."""

        def pick_quantile[T](ordered: list[T]) -> T:
            return ordered[min(int(quantile * len(ordered)), len(ordered) - 1)]

        grid, costs = self.grid, self.cost_models[-1]
        hidden = pick_quantile(sorted(grid.architectures, key=lambda units: costs.estimate_layout(units).weight_count))
        member_count = count_trained_members(hidden, pick_quantile(sorted(grid.ensemble_sizes)))
        return Candidate(hidden, pick_quantile(grid.hyperparameters), member_count, grid.relative_decay)
