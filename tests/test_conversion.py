import errno
import hashlib
import shutil
from pathlib import Path

import pytest

from recbole_xling import UserError
from recbole_xling.atomic import conversion
from recbole_xling.text.sentence_encoder import SentenceEncoder
from tests.raw import DAY, START, build_click, write_adressa
from tests.runs import convert, read_atomic_table, read_manifest, run


@pytest.fixture
def own(config, sites, tiny_encoder):
    """The planted settings with private copies of the inputs, to change or remove."""
    shutil.copytree(sites, "raw")
    shutil.copytree(tiny_encoder, "raw/encoder")
    paths = {"source_path": "raw/source", "target_path": "raw/target", "data_path": "atomic"}
    return config | paths | {"translator": "words:raw/words.txt", "sentence_encoder": "raw/encoder"}


def forbid_calls(monkeypatch, owner, *names):
    for name in names:
        monkeypatch.setattr(owner, name, lambda *_, name=name: pytest.fail(f"{name} was called"))


def test_the_manifest_accounts_for_inputs_settings_and_rows(config, sites):
    directory = convert(config, source_users=50)
    described = read_manifest(directory)
    assert described["format_version"] == 2
    assert described["settings"]["source_users"] == 50
    digest = hashlib.sha256((sites / "target/dev/behaviors.tsv").read_bytes()).hexdigest()
    assert described["inputs"]["target_path"]["held-out behaviors.tsv"] == digest
    dropped = {"user not among source_users": 950}
    assert described["rows"]["source"]["events"] == {"read": 1200, "kept": 250, "dropped": dropped}
    for kind, suffix in (("events", "impression"), ("articles", "item")):
        kept = sum(rows[kind]["kept"] for rows in described["rows"].values())
        assert kept == len(read_atomic_table(directory, suffix))


def test_the_item_file_carries_translations_and_neighbours(config):
    items = read_atomic_table(convert(config, similarity_threshold=-1, top_k=2), "item").set_index(
        "item_id"
    )
    source, target = (items[items["item_domain"] == domain] for domain in ("source", "target"))
    assert source["translation"].tolist() == source["title"].str.replace("s", "t").tolist()
    assert set(source["neighbour_list"].str.split().map(len)) == {2}
    assert set(target["translation"]) == set(target["neighbour_list"]) == {""}
    neighbours = items.loc[source["neighbour_list"].str.split().explode()]
    assert neighbours["raw_item_id"].str.startswith("told").all()
    assert target["raw_item_id"].str.startswith("tnew").any()


def test_each_history_is_stored_once(config):
    directory = convert(config)
    assert (
        len(read_atomic_table(directory, "history"))
        <= len(read_atomic_table(directory, "user"))
        < len(read_atomic_table(directory, "impression"))
    )


def test_a_matching_conversion_is_reused_even_if_the_files_moved(own, monkeypatch):
    directory = convert(own)
    forbid_calls(monkeypatch, conversion, "read_log")
    Path("raw/source").rename("moved")
    assert convert(own, source_path="moved", shots=0, masking=False, epochs=7) == directory


def test_any_change_of_input_or_setting_converts_again(own):
    directories = [
        convert(own),
        convert(own, seed=1),
        convert(own, top_k=2),
        convert(own, shots="all"),
    ]
    for path, old, new in (("target/dev/news.tsv", "t0x1", "t0x2"), ("words.txt", "t0x1", "t0x2")):
        path = Path("raw", path)
        path.write_text(path.read_text().replace(old, new))
        directories.append(convert(own))
    assert len(set(directories)) == 6


def test_another_seed_embeds_nothing_again(own, monkeypatch):
    first = convert(own)
    forbid_calls(monkeypatch, SentenceEncoder, "_encode_titles", "_encode_subwords")
    assert convert(own, seed=1) != first


def test_a_failed_conversion_leaves_no_directory(own, monkeypatch):
    def raise_disk_full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(conversion, "write_manifest", raise_disk_full)
    with pytest.raises(UserError, match="could not be written: The disk is full"):
        convert(own)
    assert not [path for path in Path("atomic").iterdir() if path.is_dir()]


def test_a_damaged_conversion_is_never_used(own):
    directory = convert(own)
    path = directory / f"{directory.name}.inter"
    whole = path.read_bytes()
    path.write_bytes(whole[:500])
    with pytest.raises(UserError, match=r"\.inter is missing or has changed"):
        convert(own, dataset=directory.name)
    assert convert(own) == directory
    assert path.read_bytes() == whole


def test_the_converted_directory_is_all_that_training_needs(own, monkeypatch):
    expected = run(own, seed=3)
    name = expected["config"]["dataset"]
    shutil.copytree(f"atomic/{name}", f"node/{name}")
    shutil.rmtree("raw")
    forbid_calls(monkeypatch, SentenceEncoder, "__init__")
    assert run(own, seed=3, data_path="node")["test"] == expected["test"]
    training = {key: own[key] for key in ("config_files", "learning_rate", "epochs")}
    by_name = run(training, data_path="node", dataset=name, use_gpu=False)
    assert (by_name["test"], by_name["config"]["seed"]) == (expected["test"], 3)
    with pytest.raises(UserError, match="converted with seed=3, not 4"):
        run(own, data_path="node", dataset=name, seed=4)
    with pytest.raises(UserError, match="Found no MIND data"):
        run(own, data_path="node", seed=4)


def test_a_newer_format_is_refused(own):
    path = convert(own) / "manifest.json"
    path.write_text(path.read_text().replace('"format_version": 2', '"format_version": 3'))
    with pytest.raises(UserError, match=r"format version 3.*Upgrade"):
        convert(own)


def test_a_site_that_is_its_own_source_brings_no_evaluation_clicks(config):
    events = [
        build_click(f"u{n % 40}", f"a{n % 23}", n * DAY // 100, title=f"t0x{n % 23 % 6}")
        for n in range(400)
    ]
    log = write_adressa(Path("site"), events)
    both = {
        f"{side}_{key}": value
        for side in ("source", "target")
        for key, value in (("format", "adressa"), ("path", log))
    }
    clicks = read_atomic_table(convert(config | both, target_users=5, translator="none"), "inter")
    times = clicks["timestamp"].astype(float).groupby(clicks["split"])
    assert START < times.max()["source"] < min(times.min()["valid"], times.min()["test"])


def test_without_data_the_main_command_says_what_to_do(command):
    status, printed = command(
        "train", model="XLingNRMS", config_files="properties/mind2adressa.yaml"
    )
    assert status == 2
    for part in ("msnews.github.io", "data/mind", "one_week.tar.gz", "data/adressa", "make demo"):
        assert part in printed


def test_an_empty_dev_split_is_not_replaced_by_a_split_of_our_own(own):
    Path("raw/target/dev/behaviors.tsv").write_text("")
    with pytest.raises(UserError, match="evaluation split in raw/target is empty"):
        convert(own)
