"""The fields of the calculator's form, with the validity rules of `predict`."""

from dataclasses import dataclass

from sweep.data.cohort import Variable
from sweep.data.schema.cells import BOOLEAN_VALUES, format_cell, get_level_key
from sweep.model.checks.table import derive_value_rules
from sweep.model.checks.value_rules import ValueRule
from sweep.model.final_model import Model
from sweep.model.profiles import Profile


@dataclass(frozen=True)
class FormField:
    """The input for one variable: a list of `choices` as (text, value), or else a number checked by `rule`."""

    label: str
    unit: str | None
    choices: list[tuple[str, str]]
    rule: ValueRule | None


def build_form_fields(model: Model) -> list[FormField]:
    """Return one field for each variable of `model`."""
    rules = derive_value_rules(model, model.study.data)
    return [
        FormField(variable.label or variable.name, variable.unit, _list_choices(variable, profile, rule), rule)
        for variable, profile, rule in zip(model.variables, model.profiles, rules, strict=True)
    ]


def _list_choices(variable: Variable, profile: Profile, rule: ValueRule | None) -> list[tuple[str, str]]:
    if rule is None:
        fractions = profile.level_fractions or []
        return [(variable.levels[index], str(index)) for index, fraction in enumerate(fractions) if fraction > 0]
    if not rule.is_binary:
        return []
    codes = [format_cell(rule.minimum), format_cell(rule.maximum)]
    labels = dict(variable.labels)
    if not variable.measured:
        if any(get_level_key(label) in BOOLEAN_VALUES for label in labels.values()):
            return [("no", "0"), ("yes", "1")]  # the values are 0 and 1, whatever the file's codes were
        labels = labels or {"0": "no", "1": "yes"}
    return [(f"{code} ({labels[code]})" if code in labels else code, code) for code in codes]
