"""The study file: its tables, parsing and comparison."""

import os
import tomllib
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import Field, model_validator

from sweep.config.base import Settings, parse_settings
from sweep.config.data import DataSettings, is_builtin
from sweep.config.folds import FoldSettings
from sweep.config.grid import GridSettings
from sweep.config.intervals import BootstrapSettings
from sweep.config.models import BaselineSettings
from sweep.config.slurm import RunSettings, SlurmSettings
from sweep.config.training import TrainingSettings
from sweep.config.variables import VariableSettings
from sweep.errors import InputError

MUTABLE_TABLES = ("report", "run", "slurm")  # they may change between a run's attempts


class CalibrationSettings(Settings):
    recalibrate: bool = Field(True, description="Correct risks that validation shows to be under- or overconfident")


class ReliabilitySettings(Settings):
    transductive: bool = Field(False, description="Assess each diagnosis by retraining with the patient added")
    probability: float = Field(0.9, gt=0.5, lt=1, description="The probability rule: reliable from this probability")
    steps: list[Annotated[list[str], Field(min_length=1)]] = Field(
        [], description="Groups of variables in the order of testing, for stepwise post-test probability"
    )

    @model_validator(mode="after")
    def _check_steps(self) -> Self:
        if self.steps and not self.transductive:
            raise ValueError("steps are a comparison for transductive = true")
        return self


class ReportSettings(Settings):
    threshold: float | None = Field(
        None, gt=0, lt=1, description="The threshold probability of the 2 × 2 table; by default the event rate"
    )


class Study(Settings):
    """Every table of a study file."""

    seed: int = Field(1, ge=0, lt=2**63, description="The seed of every random draw")
    data: DataSettings
    folds: FoldSettings = FoldSettings()
    grid: GridSettings = GridSettings()
    training: TrainingSettings = TrainingSettings()
    variables: VariableSettings = VariableSettings()
    calibration: CalibrationSettings = CalibrationSettings()
    bootstrap: BootstrapSettings = BootstrapSettings()
    rivals: BaselineSettings = BaselineSettings()
    reliability: ReliabilitySettings = ReliabilitySettings()
    report: ReportSettings = ReportSettings()
    run: RunSettings = RunSettings()
    slurm: SlurmSettings = SlurmSettings()

    @model_validator(mode="after")
    def _check_sgd_axes(self) -> Self:
        defaults = GridSettings()
        are_set = self.grid.step_size != defaults.step_size or self.grid.passes != defaults.passes
        if are_set and self.training.optimizer != "sgd":
            raise ValueError('grid.step_size and grid.passes need training.optimizer = "sgd"')
        return self

    def to_dict(self) -> dict[str, Any]:
        """Return every key with its value, as plain data from which `parse_study` gives the same study."""
        settings = self.model_dump(mode="json")
        settings["grid"]["weight_decay"] = settings["grid"]["weight_decay"] or "auto"
        settings["grid"]["hidden"] = [layers if len(layers) == 2 else sum(layers) for layers in self.grid.hidden]
        return settings

    def get_immutable_settings(self) -> dict[str, Any]:
        """Return the keys that cannot change between a run's attempts. The table may move, so its path is not one."""
        settings = {table: keys for table, keys in self.to_dict().items() if table not in MUTABLE_TABLES}
        del settings["data"]["path"]
        return settings

    def to_portable_dict(self) -> dict[str, Any]:
        """Return the keys that output files store: nothing of the machine that the study ran on."""
        settings = self.get_immutable_settings()
        data = {"path": Path(self.data.path).name, **settings["data"]}
        return settings | {"data": data, "report": self.report.model_dump()}


def list_changes(old: dict[str, Any], new: dict[str, Any], prefix: str = "") -> dict[str, tuple[Any, Any]]:
    """Return the (old, new) values, by dotted key, where two studies in dictionary form differ."""
    changes: dict[str, tuple[Any, Any]] = {}
    for key in old | new:
        before, after = old.get(key), new.get(key)
        if isinstance(before, dict) and isinstance(after, dict):
            changes |= list_changes(before, after, f"{prefix}{key}.")
        elif before != after:
            changes[prefix + key] = (before, after)
    return changes


def read_study(path: Path) -> Study:
    """Return the study in the TOML file `path`. Raises InputError if it is unreadable or invalid."""
    try:
        settings = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise InputError(f"Cannot read the study {path}: {error.strerror}. `sweep init` writes one.") from None
    except tomllib.TOMLDecodeError as error:
        has_backslash = "\\" in error.doc.split("\n")[error.lineno - 1]
        hint = " Write a Windows path with forward slashes." if has_backslash else ""
        raise InputError(f"{path} is not a study, which is TOML in UTF-8: {error}.{hint}") from None
    except ValueError as error:
        raise InputError(f"{path} is not a study, which is TOML in UTF-8: {error}.") from None
    return parse_study(settings, path.parent, str(path))


def parse_study(settings: dict[str, Any], base_directory: Path | None = None, name: str = "The study") -> Study:
    """Validate `settings`, called `name` in errors. A relative `data.path` is resolved against `base_directory`."""
    study = parse_settings(Study, settings, name)
    if base_directory is None or is_builtin(study.data.path):
        return study
    # Unlike Path.expanduser, this leaves "~name" as it is when no user has that name.
    path = str((base_directory / os.path.expanduser(study.data.path)).absolute())  # noqa: PTH111
    return study.model_copy(update={"data": study.data.model_copy(update={"path": path})})
