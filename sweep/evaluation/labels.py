"""Labels and column names for models. An existing score has the name of a user's column, which may be any string."""

from collections.abc import Collection, Iterable

from sweep.config.models import MODELS

COLUMN_LABELS = {
    "hidden": "hidden units",
    "ensemble": "ensemble size",
    "passes": "epochs",
    "variables_kept": "selected variables",
}


def get_column_label(column: str) -> str:
    """Return the lower-case display label of a column of `Results.grid` or `Results.chosen`."""
    return COLUMN_LABELS.get(column, column.replace("_", " ").replace("auc", "AUC"))


def get_model_label(model: str) -> str:
    """Return the display label of a tested model or an existing score. No score has a tested model's label."""
    if model in MODELS:
        return MODELS[model].label
    is_ambiguous = any(model == info.label for info in MODELS.values())
    return f"{model} (score)" if is_ambiguous else model


def assign_column_names(names: Iterable[str], reserved: Collection[str], suffix: str = "_score") -> dict[str, str]:
    """Return a distinct column name for each of `names`: itself, with `suffix` appended if it is `reserved`."""
    column_names = {name: name for name in names}
    for name in sorted(column_names.keys() & set(reserved)):
        column_name = name
        while column_name in reserved or column_name in column_names.values():
            column_name += suffix
        column_names[name] = column_name
    return column_names
