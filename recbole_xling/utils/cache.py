"""Caches slow results by the text that they were computed from."""

import sqlite3
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path

from recbole_xling.utils.errors import UserError
from recbole_xling.utils.files import compute_file_digest

CACHE_FILE = "cache-v1.sqlite"

# Takes the texts that are missing and yields batches of (text, result).
ComputeFunction = Callable[[list[str]], Iterable[Iterable[tuple[str, bytes]]]]


class TextCache:
    """One SQLite file that several processes may share. Deleting it loses only time."""

    def __init__(self, directory: Path) -> None:
        self.path = directory / CACHE_FILE

    def get_or_compute(
        self, namespace: str, texts: Sequence[str], compute: ComputeFunction
    ) -> list[bytes]:
        """Return each text's result.

        Each batch is stored immediately, so an interruption loses only one.
        """
        query = "SELECT result FROM results WHERE namespace = ? AND text = ?"
        with self._connect() as database:
            results = {
                text: row[0]
                for text in set(texts)
                for row in database.execute(query, (namespace, text)).fetchall()
            }
            missing = sorted(set(texts) - results.keys())
            for batch in map(dict, compute(missing) if missing else ()):
                with database:
                    database.executemany(
                        "INSERT OR IGNORE INTO results VALUES (?, ?, ?)",
                        [(namespace, text, result) for text, result in batch.items()],
                    )
                results.update(batch)
        return [results[text] for text in texts]

    def compute_file_digest(self, path: Path) -> str:
        """Return a file's SHA-256, which is recomputed only after its size or timestamps change."""
        stat = path.stat()
        state = ascii((str(path.resolve()), stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns))
        [digest] = self.get_or_compute(
            "sha256", [state], lambda _: [[(state, compute_file_digest(path).encode())]]
        )
        return digest.decode()

    @contextmanager
    def _connect(self) -> Iterator[sqlite3.Connection]:
        self.path.parent.mkdir(parents=True, exist_ok=True)
        try:
            with closing(sqlite3.connect(self.path, timeout=600)) as database:
                database.execute(
                    "CREATE TABLE IF NOT EXISTS results "
                    "(namespace TEXT, text TEXT, result BLOB, PRIMARY KEY (namespace, text))"
                )
                yield database
        except sqlite3.Error as error:
            raise UserError(
                f"The cache {self.path} can't be used ({error}). Check that its disk has room. It "
                "is safe to delete, and cache_dir moves it."
            ) from error
