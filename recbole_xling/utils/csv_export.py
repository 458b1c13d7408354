"""CSV that is safe to open in a spreadsheet."""

import re

import pandas as pd

NUMBER = re.compile(r"-?\d+(\.\d+)?")
# Where the list separator is a semicolon, a spreadsheet starts a new cell after each.
FORMULA_START = re.compile(r"^(?=[\t\r])|(?:^|(?<=;))(?=[\s\"]*[-=+@\uff0d\uff1d\uff0b\uff20])")


def format_csv(frame: pd.DataFrame, separator: str = ",") -> str:
    """Prefix an apostrophe to any text that a spreadsheet would evaluate as a formula."""

    def escape_formula(cell: object) -> object:
        is_text = isinstance(cell, str) and not NUMBER.fullmatch(cell)
        return FORMULA_START.sub("'", str(cell)) if is_text else cell

    texts = frame.select_dtypes(exclude="number")
    frame = frame.assign(**texts.astype(object).map(escape_formula))
    return str(frame.to_csv(sep=separator, index=False, lineterminator="\n"))
