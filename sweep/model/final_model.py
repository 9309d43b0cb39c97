"""The final model: an encoder, an ensemble and the source of its intervals. It holds no patient's row."""

from __future__ import annotations

from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from sweep.config.base import parse_settings
from sweep.config.data import ReadSettings
from sweep.config.study import Study, parse_study
from sweep.data.cohort import Variable
from sweep.errors import InputError
from sweep.model.intervals import approximate_bounds, compute_percentile_bounds
from sweep.model.missing import find_equivalent_inputs, find_incomplete, predict_integrated_risks
from sweep.model.performance import ModelPerformance
from sweep.model.posterior import RiskPosterior
from sweep.model.profiles import Profile
from sweep.model.serialization import ModelDescription, read_model_file, serialize_model
from sweep.networks.ensembles import Ensembles
from sweep.networks.layout import Layout
from sweep.preprocessing.conditional import ConditionalSampler
from sweep.preprocessing.encoder import Encoder

if TYPE_CHECKING:
    import pandas as pd

    from sweep.model.prediction import TablePredictor


@dataclass(frozen=True, repr=False)
class Model:
    """A trained model that predicts the risk of the study's event.

    Attributes:
        study: The settings that it was trained with.
        variables: The selected variables, which are the columns that prediction requires.
        profiles: The distribution of each variable in the training rows.
        encoder: Maps the variables to the ensemble's inputs.
        ensemble: The networks and their recalibration.
        weight_decay: The absolute L2 penalty used in training.
        row_count: The number of training rows.
        event_rate: The fraction of training rows with the event.
        sampler: Draws missing values. If None, as in format 1, the encoder imputes them.
        posterior: Gives the confidence intervals, with `bootstrap.method = "posterior"`.
        bootstrap: One ensemble for each bootstrap sample, with `bootstrap.method = "percentile"` and in format 1.
        confidence_network: Weights of shape (lower and upper bound, weight), in `CONFIDENCE_LAYOUT`.
        reliability_threshold: The largest divergence of a reliable prediction.
        negative_values: The outcome's values in the training rows without the event. Empty if not recorded.
        test_performance: The cross-validated performance, if recorded.
    """

    study: Study
    variables: tuple[Variable, ...]
    profiles: tuple[Profile, ...]
    encoder: Encoder
    ensemble: Ensembles
    weight_decay: float
    row_count: int
    event_rate: float
    bootstrap: Ensembles | None = None
    confidence_network: np.ndarray | None = None
    reliability_threshold: float | None = None
    negative_values: tuple[str, ...] = ()
    test_performance: ModelPerformance | None = None
    sampler: ConditionalSampler | None = None
    posterior: RiskPosterior | None = None

    def __repr__(self) -> str:
        return (
            f"Model(outcome={self.study.data.outcome!r}, variables={len(self.variables)}, "
            f"hidden={self.ensemble.layout.hidden}, rows={self.row_count}, event_rate={self.event_rate:.3f})"
        )

    def predict_risk(self, values: np.ndarray) -> np.ndarray:
        """Return risks of shape (row,) from `values` of shape (row, variable), as in a `Cohort`. Nothing is checked."""
        return predict_integrated_risks(self.ensemble, self.encoder, self.sampler, values)

    def predict_with_interval(self, values: np.ndarray, quick_limits: bool = False) -> dict[str, np.ndarray]:
        """Return `risk` and, if the model has an interval, `risk_low` and `risk_high`, each of shape (row,).

        `values` is as in `predict_risk`. With `quick_limits`, the confidence network approximates the bounds of the
        complete rows; it sees only the risk, so it cannot widen an interval for missing values.
        """
        if quick_limits and self.confidence_network is None:
            raise InputError("This model has no confidence network: set bootstrap.confidence_network = true.")
        risk = self.predict_risk(values)
        if self.posterior is None and self.bootstrap is None:
            return {"risk": risk}
        if quick_limits and self.confidence_network is not None:
            bounds, is_incomplete = (
                approximate_bounds(self.confidence_network, risk),
                find_incomplete(self.sampler, values),
            )
            bounds[:, is_incomplete] = self._compute_bounds(values[is_incomplete])
        else:
            bounds = self._compute_bounds(values)
        return {"risk": risk, "risk_low": np.minimum(bounds[0], risk), "risk_high": np.maximum(bounds[1], risk)}

    def _compute_bounds(self, values: np.ndarray) -> np.ndarray:
        level = self.study.bootstrap.level
        if self.posterior is not None:
            return self.posterior.compute_bounds(values, level)
        assert self.bootstrap is not None
        return compute_percentile_bounds(self.bootstrap, self.encoder, self.sampler, values, level)

    def predict(self, table: str | Path | pd.DataFrame, **read_options: Any) -> pd.DataFrame:
        """Return the columns of `sweep predict`, with one row for each row of `table`.

        `read_options` are the keys of `[data]` that say how a table is read. A row with an invalid value has NaN for
        `risk`, and `warning` says why. `attrs["notes"]` counts the warnings by column.

        Raises InputError if a column is absent, or in another unit or coding.
        """
        import pandas as pd

        predictor = self._open_table(table, read_options)
        chunks = predictor.predict_chunks(self.predict_with_interval)
        predictions = pd.concat(map(pd.DataFrame, chunks), ignore_index=True)
        if isinstance(table, pd.DataFrame):
            predictions.index = table.index
        predictions.attrs["notes"] = predictor.list_notes()
        return predictions

    def encode(self, table: str | Path | pd.DataFrame, **read_options: Any) -> np.ndarray:
        """Return the float32 inputs of `table`, of shape (row, input), checked as in `predict`.

        A row with an invalid value is NaN. A row with missing values gets inputs that give the risk of `predict`.
        """
        chunks = []
        for rows, _ in self._open_table(table, read_options).read_chunks():
            inputs = find_equivalent_inputs(self.ensemble, self.encoder, self.sampler, rows.values)
            chunks.append(np.where(rows.is_valid[:, None], inputs, np.nan))
        return np.concatenate(chunks)

    def _open_table(self, table: str | Path | pd.DataFrame, read_options: dict[str, Any]) -> TablePredictor:
        from sweep.model.prediction import TablePredictor  # imports the table readers, which workers do not need

        return TablePredictor(self, table, parse_settings(ReadSettings, read_options, "The options"))

    def to_torch(self) -> Any:
        """Return a `torch.nn.Module` that maps the inputs from `encode` to risks."""
        from sweep.networks.torch_module import EnsembleModule

        return EnsembleModule(self.ensemble)

    def to_description(self) -> ModelDescription:
        """Return everything except the weights, as `model.h5` stores it."""
        return ModelDescription(
            study=self.study.to_portable_dict(),
            variables=self.variables,
            profiles=self.profiles,
            encoder=self.encoder,
            hidden=self.ensemble.layout.hidden,
            calibration=(self.ensemble.intercept, self.ensemble.slope),
            weight_decay=self.weight_decay,
            row_count=self.row_count,
            event_rate=self.event_rate,
            reliability_threshold=self.reliability_threshold,
            negative_values=self.negative_values,
            test_performance=self.test_performance,
            sampler=self.sampler,
            posterior=self.posterior,
        )

    def to_bytes(self) -> bytes:
        """Return the content of a `model.h5`."""
        arrays = {"weights": self.ensemble.weights[0]}
        if self.ensemble.skip_weights is not None:
            arrays["skip_weights"] = self.ensemble.skip_weights
        if self.bootstrap is not None:
            arrays["bootstrap_weights"] = self.bootstrap.weights
        if self.confidence_network is not None:
            arrays["confidence_network"] = self.confidence_network
        return serialize_model(self.to_description(), arrays)

    def save(self, path: str | Path) -> None:
        """Write the model to the file `path`."""
        Path(path).write_bytes(self.to_bytes())

    @classmethod
    def load(cls, path: str | Path) -> Self:
        """Read a `model.h5`, or the one in the run directory `path`. Raises InputError if it is absent or corrupt."""
        path = Path(path) / "model.h5" if Path(path).is_dir() else Path(path)
        if not path.is_file():
            raise InputError(f"There is no model at {path}. Name a model.h5, or a run that has finished.")
        description, arrays = read_model_file(path)
        study = parse_study(description.study)
        layout = Layout(description.encoder.input_count, description.hidden)
        ensemble = Ensembles(
            layout,
            study.training.activation,
            arrays["weights"][None],
            *description.calibration,
            arrays.get("skip_weights"),
        )
        bootstrap_weights = arrays.get("bootstrap_weights")
        return cls(
            study=study,
            variables=description.variables,
            profiles=description.profiles,
            encoder=description.encoder,
            ensemble=ensemble,
            weight_decay=description.weight_decay,
            row_count=description.row_count,
            event_rate=description.event_rate,
            bootstrap=None if bootstrap_weights is None else replace(ensemble, weights=bootstrap_weights),
            confidence_network=arrays.get("confidence_network"),
            reliability_threshold=description.reliability_threshold,
            negative_values=description.negative_values,
            test_performance=description.test_performance,
            sampler=description.sampler,
            posterior=description.posterior,
        )
