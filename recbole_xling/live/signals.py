"""The names of the live signals, in the order of the columns that `Adoption.signals` returns."""

SIGNALS = (
    "day_lift",
    "four_hour_lift",
    "hour_lift",
    "age_lift",
    "exposure_lift",
    "repeat_lift",
    "placement",
    "age",
    "times_shown",
)
