"""SentenceCosine: similarity to the history under the sentence encoder, with no training."""

from recbole_xling.config.spec import ModelSpec

SPEC = ModelSpec(
    name="SentenceCosine",
    class_path=f"{__name__}.model:SentenceCosine",
    family="cosine",
    is_trainable=False,
    supports_clickless_target=True,
)
SPECS = [SPEC]
