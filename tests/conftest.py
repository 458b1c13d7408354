import os
from pathlib import Path

import pytest

from recbole_xling.cli import main
from recbole_xling.testing.random_encoder import write_random_encoder
from tests import planted

os.environ["TOKENIZERS_PARALLELISM"] = "false"
SMALL_MODELS = Path(__file__).with_name("small_models.yaml")


@pytest.fixture(autouse=True)
def temporary_working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session")
def tiny_encoder(tmp_path_factory):
    return write_random_encoder(
        tmp_path_factory.mktemp("encoder"), planted.VOCABULARY, 48, layers=1
    )


@pytest.fixture(scope="session")
def sites(tmp_path_factory):
    directory = tmp_path_factory.mktemp("sites")
    planted.write_sites(directory)
    return directory


@pytest.fixture(scope="session")
def config(sites, tiny_encoder, tmp_path_factory):
    """Settings for a quick run on the planted sites. Tests share its conversions."""
    return {
        "source_format": "mind",
        "source_path": sites / "source",
        "target_format": "mind",
        "target_path": sites / "target",
        "target_language": "no",
        "translator": f"words:{sites / 'words.txt'}",
        "sentence_encoder": tiny_encoder,
        "data_path": tmp_path_factory.mktemp("atomic_files"),
        "embedding_size": 32,
        "config_files": SMALL_MODELS,
        "target_users": 20,
        "similarity_threshold": 1.0,
        "learning_rate": 0.005,
        "epochs": 2,
        "use_gpu": False,
        "show_progress": False,
    }


@pytest.fixture
def command(capsys):
    """Runs the command line, and returns its status and everything that it printed."""

    def run(*arguments, **settings):
        status = main([*arguments, *(f"--{key}={value}" for key, value in settings.items())])
        printed = capsys.readouterr()
        return status, printed.out + printed.err

    return run
