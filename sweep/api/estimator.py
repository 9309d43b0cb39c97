"""The engine as a scikit-learn classifier."""

from numbers import Real
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import check_array, check_random_state
from sklearn.utils.multiclass import check_classification_targets, type_of_target
from sklearn.utils.validation import check_is_fitted, validate_data

from sweep.config.base import parse_settings
from sweep.config.grid import GridSettings
from sweep.config.training import TrainingSettings
from sweep.errors import InputError
from sweep.networks.batch import NetworkBatch
from sweep.networks.engines.registry import get_engine_provider
from sweep.networks.ensembles import Ensembles
from sweep.networks.layout import Layout
from sweep.stages.training import require_finite_weights
from sweep.workflow.grid import compute_decay_unit, count_trained_members

GRID_KEYS = ("hidden", "weight_decay", "ensemble")
TRAINING_KEYS = ("optimizer", "loss", "activation", "iterations", "tolerance", "engine", "device")


class EnsembleClassifier(ClassifierMixin, BaseEstimator):
    """The mean of several networks' probabilities, for two classes.

    Like `MLPClassifier` it takes inputs that are already numeric and scaled, and `weight_decay` is its `alpha`;
    "auto" is √(rows · p · (1 − p)). The other parameters are the study keys of the same names.
    """

    def __init__(
        self,
        hidden: int | tuple[int, ...] = 14,
        weight_decay: float | str = "auto",
        ensemble: int = 4,
        *,
        optimizer: str = "lbfgs",
        loss: str = "cross_entropy",
        activation: str = "tanh",
        iterations: int = 200,
        tolerance: float = 1e-5,
        engine: str = "cpu",
        device: str = "cpu",
        random_state: Any = None,
    ) -> None:
        self.hidden = hidden
        self.weight_decay = weight_decay
        self.ensemble = ensemble
        self.optimizer = optimizer
        self.loss = loss
        self.activation = activation
        self.iterations = iterations
        self.tolerance = tolerance
        self.engine = engine
        self.device = device
        self.random_state = random_state

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Train on (row, input) `X` and (row,) `y` with two classes. `sample_weight` is (row,) and not negative."""
        grid, training = self._parse_parameters()
        provider = get_engine_provider(training)
        X, y = validate_data(self, X, y, dtype=np.float32, order="C")
        if (target_type := type_of_target(y, input_name="y", raise_unknown=True)) != "binary":
            check_classification_targets(y)
            raise InputError(f"Only binary classification is supported. The type of the target is {target_type}.")
        if X.shape[1] > provider.max_input_count:
            raise InputError(f"X has {X.shape[1]:,} columns, over the limit of {provider.max_input_count:,}.")
        self.classes_, outcome = np.unique(y, return_inverse=True)
        sample_weights = _validate_sample_weights(sample_weight, len(X))
        if np.count_nonzero(np.bincount(outcome, sample_weights)) < 2:
            raise InputError("Training needs two classes with weights above zero, but y has only one class.")

        event_rate = float(np.average(outcome, weights=sample_weights))
        automatic_decay = compute_decay_unit(sample_weights.sum(), event_rate)
        self.weight_decay_ = grid.listed_decays[0] if grid.listed_decays else automatic_decay
        layout = Layout(X.shape[1], tuple(grid.hidden[0]))
        member_count = count_trained_members(layout.hidden, grid.ensemble[0])
        generator = np.random.default_rng(check_random_state(self.random_state).randint(2**31 - 1))
        batch = NetworkBatch(
            layout,
            layout.initialize_weights(generator, member_count, event_rate),
            decay=np.full(member_count, self.weight_decay_),
            sample_weights=sample_weights[None],
        )
        result = provider.create_engine(X, outcome, batch_invariant=False).train(batch)
        self.ensemble_ = Ensembles(layout, training.activation, require_finite_weights(result)[None])
        self.n_iter_, self.loss_ = int(result.iterations.max()), float(result.objective.mean())
        return self

    def predict_proba(self, X: Any) -> np.ndarray:
        """Return the (row, class) probabilities, in the order of `classes_`."""
        check_is_fitted(self)
        risk = self.ensemble_.predict_risks(validate_data(self, X, dtype=np.float64, reset=False))[0]
        return np.column_stack([1 - risk, risk])

    def predict(self, X: Any) -> np.ndarray:
        """Return the more probable class of each row."""
        class_indices = self.predict_proba(X).argmax(axis=1)
        return self.classes_[class_indices]

    def _parse_parameters(self) -> tuple[GridSettings, TrainingSettings]:
        # A parameter search passes NumPy scalars, and the settings accept only Python's types.
        parameters = {name: np.asarray(getattr(self, name)).tolist() for name in (*GRID_KEYS, *TRAINING_KEYS)}
        if parameters["optimizer"] == "sgd":
            raise InputError('optimizer must be "lbfgs" or "cg".')
        grid: dict[str, Any] = {name: [parameters.pop(name)] for name in GRID_KEYS}
        if grid["weight_decay"] == ["auto"]:
            grid["weight_decay"] = "auto"
        source = "The parameters"
        return parse_settings(GridSettings, grid, source), parse_settings(TrainingSettings, parameters, source)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags


def _validate_sample_weights(sample_weight: Any, row_count: int) -> np.ndarray:
    """Return `sample_weight`, which may be None or one number, as a float64 (row,) array."""
    if sample_weight is None:
        return np.ones(row_count)
    if isinstance(sample_weight, Real):
        sample_weight = np.full(row_count, sample_weight)
    weights = check_array(
        sample_weight, dtype=np.float64, ensure_2d=False, ensure_non_negative=True, input_name="sample_weight"
    )
    if weights.shape != (row_count,):
        raise InputError(f"sample_weight has shape {weights.shape}, but X has {row_count:,} rows.")
    if not weights.any():
        raise InputError("Every sample_weight is zero. At least one weight of each class must be above zero.")
    return weights
