"""The counting rules, which rank by the site's traffic with no training."""

from pydantic import PositiveFloat

from recbole_xling.config.spec import ModelSettings, ModelSpec


class WindowSettings(ModelSettings):
    window_hours: PositiveFloat = 24
    """Length of the window in which clicks are counted."""


def _define_rule(name: str, settings_class: type[ModelSettings] = ModelSettings) -> ModelSpec:
    return ModelSpec(
        name=name,
        class_path=f"{__name__}.model:{name}",
        family="counting",
        settings_class=settings_class,
        fixed_settings={"live_signals": True},
        is_trainable=False,
        ranks_source_items=False,
    )


RECENT_CLICKS = _define_rule("RecentClicks", WindowSettings)
RECENT_CTR = _define_rule("RecentCTR", WindowSettings)
NEWEST = _define_rule("Newest")
SEEN_AUTHOR = _define_rule("SeenAuthor")
SPECS = [RECENT_CLICKS, RECENT_CTR, NEWEST, SEEN_AUTHOR]
