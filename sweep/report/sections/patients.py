"""The "Patients" section."""

import numpy as np
import pandas as pd

from sweep.evaluation.characteristics import CohortDescription
from sweep.formatting import format_p_value
from sweep.report.page import Page


def add_patients_section(page: Page, cohort: CohortDescription) -> None:
    """Add the patient flow, the characteristics by outcome and the excluded columns."""
    page.add_section("Patients")
    page.add_text(
        f"There are {cohort.variable_count:,} candidate variables and {cohort.events_per_variable:.1f} events per "
        "variable.",
        f"Missing values: {cohort.missing_count:,} ({cohort.missing_fraction:.1%})."
        if cohort.missing_count
        else "No value is missing.",
    )
    add_patient_flow(page, cohort.flow)
    page.add_text(*cohort.notes)
    _add_characteristics(page, cohort)
    if len(excluded := cohort.excluded_columns):
        display = excluded.set_axis(["Column", "Reason"], axis=1)
        page.add_table("columns_left_out", excluded, "Columns that are not variables.", display)


def add_patient_flow(page: Page, flow: pd.DataFrame) -> None:
    """Add the table of `tabulate_patient_flow`."""
    page.add_table("patient_flow", flow, "Patient flow.", flow.rename(columns=str.capitalize))


def _add_characteristics(page: Page, cohort: CohortDescription) -> None:
    table = cohort.characteristics
    display = pd.DataFrame(
        {
            "Variable": table["variable"],
            "Level": table["level"],
            "No event": table["no_event"],
            "Event": table["event"],
            "Missing": table["blank"].map("{:,}".format),
            "Test": table["test"],
            "p": table["p"].map(format_p_value) + np.where(table["below_bonferroni"], " *", ""),
        }
    )
    display.loc[table["variable"].duplicated(), ["Variable", "Missing", "Test", "p"]] = ""
    caption = (
        "Characteristics by outcome: mean ± SD where the Shapiro–Wilk test accepts normality, otherwise median "
        f"(quartiles); counts for categories. * marks p below Bonferroni's 0.05 / {cohort.variable_count}."
    )
    page.add_table("characteristics", table, caption, display)
