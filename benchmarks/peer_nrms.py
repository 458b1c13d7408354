"""Times Microsoft Recommenders' NRMS on a directory in MIND's format.

Runs in the peer's environment.

Usage: python peer_nrms.py train|evaluate DIRECTORY BATCH_SIZE. Prints one line of JSON.
"""

import json
import pickle
import sys
import time
from importlib.metadata import version
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from recommenders.models.newsrec.io.mind_iterator import MINDIterator
from recommenders.models.newsrec.models.nrms import NRMSModel
from recommenders.models.newsrec.newsrec_utils import prepare_hparams, word_tokenize

WARM_UP_STEPS, STEPS = 3, 30


def build_model(news: Path, batch_size: int, temporary_directory: Path) -> NRMSModel:
    titles = [line.split("\t")[3] for line in news.read_text("utf-8").split("\n") if line]
    words = sorted({word for title in titles for word in word_tokenize(title)})
    (temporary_directory / "words").write_bytes(
        pickle.dumps({w: row for row, w in enumerate(words, 1)})
    )
    (temporary_directory / "users").write_bytes(pickle.dumps({}))
    # The vectors' values make no difference to the time.
    vectors = np.random.default_rng(0).normal(0, 0.3, (len(words) + 1, 300))
    np.save(temporary_directory / "vectors.npy", vectors.astype(np.float32))
    settings = prepare_hparams(
        model_type="nrms",
        data_format="news",
        loss="cross_entropy_loss",
        wordEmb_file=str(temporary_directory / "vectors.npy"),
        wordDict_file=str(temporary_directory / "words"),
        userDict_file=str(temporary_directory / "users"),
        batch_size=batch_size,
        title_size=30,
        his_size=50,
        npratio=4,
        word_emb_dim=300,
        head_num=20,
        head_dim=15,
        attention_hidden_dim=200,
        dropout=0.2,
        learning_rate=3e-4,
        support_quick_scoring=True,
        metrics=["group_auc", "mean_mrr", "ndcg@5;10"],
    )
    return NRMSModel(settings, MINDIterator, seed=0)


def train(model: NRMSModel, *files: str) -> dict[str, float]:
    batches = model.train_iterator.load_data_from_file(*files)
    for batch in islice(batches, WARM_UP_STEPS):
        model.train(batch)
    clicks, start = 0, time.perf_counter()
    for batch in islice(batches, STEPS):
        model.train(batch)
        clicks += len(batch["labels"])
    return {"clicks_per_second": clicks / (time.perf_counter() - start)}


def evaluate(model: NRMSModel, *files: str) -> dict[str, float]:
    """Its fast evaluation, with our metrics, after the files are read and the graphs built."""
    model.news(next(model.test_iterator.load_news_from_file(files[0])))
    model.user(next(model.test_iterator.load_user_from_file(*files)))
    start = time.perf_counter()
    model.run_eval(*files)
    return {"impressions": len(model.user_vecs), "seconds": time.perf_counter() - start}


def main(job: str, directory: Path, batch_size: int) -> None:
    with TemporaryDirectory() as temporary_directory:
        model = build_model(directory / "news.tsv", batch_size, Path(temporary_directory))
    files = (str(directory / name) for name in ("news.tsv", "behaviors.tsv"))
    measured = {"train": train, "evaluate": evaluate}[job](model, *files)
    versions = ", ".join(f"{name} {version(name)}" for name in ("recommenders", "tensorflow"))
    print(json.dumps(measured | {"versions": versions}))


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]), int(sys.argv[3]))
