"""Combines both domains' articles in one table, and extends the source's with d' and d''."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from recbole_xling.config.settings import TextSettings
from recbole_xling.formats.log import ClickLog
from recbole_xling.text.neighbours import find_nearest
from recbole_xling.text.sentence_encoder import SentenceEncoder
from recbole_xling.text.translation import Translator
from recbole_xling.text.vocabulary import Vocabulary
from recbole_xling.utils.ragged import Ragged


@dataclass(frozen=True)
class ExtendedArticles:
    articles: pd.DataFrame
    """The source's articles and then the target's, with `domain` and `translation` added."""
    neighbours: Ragged
    """For each article, the `row` and `similarity` of its d'."""
    title_vectors: np.ndarray
    vocabulary: Vocabulary
    token_vectors: np.ndarray


def extend_articles(
    logs: dict[str, ClickLog],
    translators: dict[str, Translator],
    encoder: SentenceEncoder,
    settings: TextSettings,
) -> ExtendedArticles:
    frames = [log.articles.assign(domain=domain) for domain, log in logs.items()]
    articles = pd.concat(frames, ignore_index=True).assign(translation="")
    for domain, translator in translators.items():
        rows = articles[articles["domain"] == domain]
        translations = translator.translate(rows["id"].tolist(), rows["title"].tolist())
        articles.loc[rows.index, "translation"] = translations

    source = articles[articles["domain"] == "source"]
    known, new = articles[articles["known"]], articles[~articles["known"]]
    vocabulary, token_vectors = Vocabulary.fit(
        encoder,
        known=[*known["title"], *known["translation"]],
        new=[*new["title"], *new["translation"]],
        size=settings.embedding_size,
    )

    vectors = encoder.embed_titles(articles["title"].tolist())
    pool = known.index[known["domain"] == "target"].to_numpy()
    found = find_nearest(
        vectors[: len(source)], vectors[pool], settings.top_k, settings.similarity_threshold
    )
    lengths = np.zeros(len(articles), dtype=np.int64)
    lengths[: len(source)] = found.lengths
    neighbours = Ragged(lengths, row=pool[found["row"]], similarity=found["similarity"])
    return ExtendedArticles(articles, neighbours, vectors, vocabulary, token_vectors)
