"""Translation by a Hugging Face sequence-to-sequence model."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import torch
from langcodes import Language
from tqdm import tqdm

from recbole_xling.text.weights import compute_weights_digest, set_loading_progress
from recbole_xling.utils.cache import TextCache
from recbole_xling.utils.errors import UserError, get_first_line

SCANDINAVIAN = {"no", "nb", "nn", "da", "sv"}
BATCH_TITLES = 32
MAX_TITLE_TOKENS = 128
ALTERNATIVES = (
    "Set {key} to another hub model or its directory, to file:PATH (article ids and translated "
    "titles), to words:PATH (word pairs), or to none."
)


def get_default_model(source: str, target: str) -> str:
    if source == "en" and target in SCANDINAVIAN:
        return "Helsinki-NLP/opus-mt-tc-big-en-gmq"
    if source in SCANDINAVIAN and target == "en":
        return "Helsinki-NLP/opus-mt-tc-big-gmq-en"
    return "facebook/m2m100_418M"


class Direction(NamedTuple):
    """The tags that tell a model which languages to translate between."""

    prefix: str = ""
    source_tag: str | None = None
    first_token: int | None = None


def find_direction(tokenizer: Any, config: Any, source: str, target: str) -> Direction:
    """Raises LookupError if the model lacks one of the languages."""
    if tags := getattr(tokenizer, "supported_language_codes", None):  # OPUS-MT, several targets
        return Direction(prefix=_find_tag(target, ">>{}<<", tags) + " ")
    if hasattr(tokenizer, "lang_code_to_token"):  # M2M100
        source, target = (
            _find_tag(code, "{}", tokenizer.lang_code_to_token) for code in (source, target)
        )
        return Direction(source_tag=source, first_token=tokenizer.get_lang_id(target))
    if hasattr(tokenizer, "src_lang"):  # NLLB and mBART
        vocabulary = tokenizer.get_added_vocab()
        source, target = (_find_tag(code, "{}_", vocabulary) for code in (source, target))
        return Direction(source_tag=source, first_token=vocabulary[target])
    if config.model_type in ("t5", "mt5") and (
        tasks := getattr(config, "task_specific_params", {})
    ):
        if task := tasks.get(f"translation_{source}_to_{target}"):
            return Direction(prefix=task["prefix"])
        raise LookupError(f"it has no task for {source} to {target}")
    for side, code in (("source", source), ("target", target)):
        # Longer codes may name a whole family of languages.
        declared = getattr(tokenizer, f"{side}_lang", None) or ""
        if len(declared) == 2 and declared not in _get_code_variants(code):
            raise LookupError(f"its {side} language is {declared}, not {code}")
    return Direction()


def _get_code_variants(code: str) -> list[str]:
    # Norwegian news is written in Bokmål, which models tag in any of four ways.
    if code in ("no", "nb"):
        return ["nob", "nb", "nor", "no"]
    return [Language.get(code).to_alpha3(), code]


def _find_tag(code: str, pattern: str, tags: Any) -> str:
    for spelling in _get_code_variants(code):
        if matches := sorted(tag for tag in tags if tag.startswith(pattern.format(spelling))):
            return str(matches[0])
    raise LookupError(f"it has no tag for the language '{code}'")


class ModelTranslator:
    """Translates greedily, in batches that are cached as they finish."""

    def __init__(
        self,
        name: str,
        source: str,
        target: str,
        device: torch.device,
        cache: TextCache,
        show_progress: bool = False,
        key: str = "translator",
    ) -> None:
        from transformers import AutoModelForSeq2SeqLM, AutoTokenizer  # takes seconds

        advice = ALTERNATIVES.format(key=key)
        try:
            with set_loading_progress(show_progress):
                model = AutoModelForSeq2SeqLM.from_pretrained(name, dtype=torch.float32)
            self.tokenizer = AutoTokenizer.from_pretrained(name)
        except Exception as error:  # The hub and each model class raise their own exception types.
            problem = f"could not be loaded ({get_first_line(error)})"
            raise UserError(f"The translator '{name}' {problem}. {advice}") from error
        try:
            self.direction = find_direction(self.tokenizer, model.config, source, target)
        except LookupError as error:
            problem = f"can't translate {source} to {target}: {error}"
            raise UserError(f"The translator '{name}' {problem}. {advice}") from error
        if self.direction.source_tag:
            self.tokenizer.src_lang = self.direction.source_tag
        model.generation_config.max_length = None  # We set max_new_tokens instead.
        self._namespace = f"translations {compute_weights_digest(model)} {source} {target}"
        self.model = model.to(device).eval()
        self._cache = cache
        self._show_progress = show_progress

    def translate(self, ids: Sequence[str], titles: Sequence[str]) -> list[str]:
        return [
            text.decode()
            for text in self._cache.get_or_compute(self._namespace, titles, self._compute_batches)
        ]

    def _compute_batches(self, titles: list[str]) -> Iterator[list[tuple[str, bytes]]]:
        titles = sorted(titles, key=len)
        starts = range(0, len(titles), BATCH_TITLES)
        for start in tqdm(starts, desc="Translate", disable=not self._show_progress):
            batch = titles[start : start + BATCH_TITLES]
            yield list(zip(batch, map(str.encode, self._translate_batch(batch)), strict=True))

    def _translate_batch(self, titles: list[str]) -> list[str]:
        inputs = self.tokenizer(
            [self.direction.prefix + title for title in titles],
            padding=True,
            truncation=True,
            max_length=MAX_TITLE_TOKENS,
            return_tensors="pt",
        ).to(self.model.device)
        limits = (2 * inputs["attention_mask"].sum(dim=1) + 8).tolist()
        first_token = self.direction.first_token
        output = self.model.generate(
            **inputs,
            **({} if first_token is None else {"forced_bos_token_id": first_token}),
            num_beams=1,
            do_sample=False,
            max_new_tokens=max(limits) + 1,
        )
        # A looping output is truncated at its own title's limit, so that its batch has no effect.
        start = 1 if first_token is None else 2
        rows = [row[start : limit + 1] for row, limit in zip(output.tolist(), limits, strict=True)]
        texts = self.tokenizer.batch_decode(rows, skip_special_tokens=True)
        return [" ".join(text.split()) for text in texts]
