"""IGNiteR: Feng and Cautis, "News Recommendation in Microblogging Applications" (ICDM 2022)."""

from typing import Annotated

from pydantic import AfterValidator, Field

from recbole_xling.config.fields import Names
from recbole_xling.config.spec import ModelSpec, TitleSettings

VIEWS = ("title", "diffusion", "adoption")


def _validate_views(names: list[str]) -> list[str]:
    if not names or set(names) - set(VIEWS):
        raise ValueError(f"Give one or more of {', '.join(VIEWS)}")
    return [view for view in VIEWS if view in names]


class IGNiteRSettings(TitleSettings):
    views: Annotated[Names, AfterValidator(_validate_views)] = list(VIEWS)
    """The views that IGNiteR encodes an article from."""
    view_size: int = Field(default=32, ge=2, multiple_of=2)
    """Size of each view, and of the news and user vectors."""
    influence_size: int = Field(default=16, ge=1)
    """Size of the influence embeddings."""
    cascade_length: int = Field(default=30, ge=1, le=1000)
    """The paper's m: maximum number of users sampled from a cascade, including its initiator."""
    ties: bool = True
    """Add counts of the user's ties with the author and the adopters to the diffusion view."""
    recent_adoption: bool = True
    """Count adoptions back from the query time. False counts them by hour since publication."""
    attention_size: int = Field(default=32, ge=1)
    """Hidden size of additive attention."""
    dropout_prob: float = Field(default=0.2, ge=0, le=0.99)
    """Dropout in the title and diffusion views, rounded to a multiple of 1/256."""
    pretrain_epochs: int = Field(default=3, ge=1)
    """Epochs that fit the influence embeddings."""


SPEC = ModelSpec(
    name="IGNiteR",
    class_path=f"{__name__}.model:IGNiteR",
    family="igniter",
    settings_class=IGNiteRSettings,
    default_settings={"learning_rate": 1e-2, "train_batch_size": 256},
    fixed_settings={"live_signals": True},
    needs_history_timestamps=True,
    groups_clicks_by_user=True,
    supports_zero_shots=False,
    ranks_source_items=False,
)
SPECS = [SPEC]
