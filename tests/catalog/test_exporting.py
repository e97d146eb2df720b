"""Tables, files for fine-tuning and media, from a selection."""

import csv
import json
import os
import pickle
import subprocess
import sys

import pytest

from chatmedia import ChatMediaWarning, ConfigError, Media, Message, Snapshot
from chatmedia.catalog import Catalog
from support import png
from support.catalogs import PaidSession
from support.media_files import made
from support.viewer import attached, call, result

PICTURES = [png(0), png(1, 200), png(2, 64)]


@pytest.fixture
def filled(place, logs, log):
    log.user("What is it?", attached(PICTURES[0])).reply(call("1", "Read", path="a\ud800"))
    log.user(result("1", attached(PICTURES[1]), attached(made("pdf"), "application/pdf"))).reply("Noise.")
    log.fork(logs / "b.jsonl").user("And?").reply("More.", input=7).user("Unanswered")
    PaidSession(logs / "c.jsonl", project="/work/other").user("Alone", *map(attached, PICTURES[1:]))
    store = place.open()
    store.archive.add_all([logs])
    messages = [Message("user", ["Saved", *map(Media, PICTURES[1:])]), Message("assistant", "Yes")]
    store.save(Snapshot(id="chat", system="Be brief.", messages=messages))
    return store


def query(folder, sql):
    import duckdb

    with duckdb.connect() as database:
        for name in ("conversations", "events", "media"):
            database.read_parquet(str(folder / f"{name}*.parquet")).create_view(name)
        return database.sql(sql).fetchall()


@pytest.mark.slow
@pytest.mark.parametrize("parts", [None, 3])
def test_the_tables_count_each_request_and_hold_each_file_once(filled, tmp_path, parts):
    catalog, folder = Catalog(filled), tmp_path / "tables"
    if parts:
        reports = [
            pickle.loads(pickle.dumps(each)).write(folder, store=filled)
            for each in catalog.parquet_parts(parts)
        ]
    else:
        reports = [catalog.to_parquet(folder)]
    assert [
        sum(getattr(each, name) for each in reports) for name in ("conversations", "events", "media")
    ] == [4, 15, 4]
    for table in ("conversations", "events"):
        assert query(folder, f"SELECT sum(input_tokens), sum(requests) FROM {table}") == [(207, 3)]
    contents = query(folder, "SELECT coalesce(image.bytes, data) FROM media")
    assert sorted(each for (each,) in contents) == sorted([*PICTURES, made("pdf")])
    join = "SELECT text FROM events, media WHERE list_contains(events.media, sha256) AND width = 32"
    assert query(folder, join) == [("What is it?",)] * 2


@pytest.mark.slow
def test_polars_and_datasets_load_the_tables_with_their_pictures(log, tmp_path):
    log.user("Look", attached(png(side=20)), attached(made("pdf"), "application/pdf")).reply("Yes")
    Catalog(log.path).to_parquet(tmp_path / "tables")
    program = """if True:
        import datasets, polars
        events, media = (polars.read_parquet(f"tables/{name}.parquet") for name in ("events", "media"))
        print(events["text"].to_list(), len(media))
        print(datasets.load_dataset("parquet", data_files="tables/media.parquet")["train"][0]["image"].size)
        print(datasets.load_dataset("tables", "media")["train"][1]["image"], len(datasets.load_dataset("tables")["train"]))
    """
    offline = {"HF_HUB_OFFLINE": "1", "HF_DATASETS_OFFLINE": "1", "HF_HOME": str(tmp_path / "hf")}
    done = subprocess.run(
        [sys.executable, "-c", program],
        cwd=tmp_path,
        env=os.environ | offline,
        capture_output=True,
        text=True,
    )
    assert done.stdout.splitlines() == ["['Look', 'Yes'] 2", "(20, 20)", "None 2"], done.stderr


def test_no_file_is_replaced_unasked_and_a_missing_extra_is_named(catalog, log, tmp_path, monkeypatch):
    log.user("Hi").reply("Yes")
    catalog.to_jsonl(tmp_path / "out", "gemini")
    with pytest.raises(FileExistsError):
        catalog.to_jsonl(tmp_path / "out", "gemini")
    assert catalog.to_jsonl(tmp_path / "out", "gemini", overwrite=True, project="other").conversations == 0
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    with pytest.raises(ConfigError, match="pyarrow"):
        catalog.to_parquet(tmp_path / "tables")
    assert not (tmp_path / "tables").exists()


@pytest.mark.parametrize(
    ("vendor", "members"),
    [
        ("anthropic", ["system", "messages"]),
        ("openai-chat", ["messages"]),
        ("openai-responses", ["input"]),
        ("gemini", ["systemInstruction", "contents"]),
    ],
)
def test_an_example_for_fine_tuning_ends_with_a_reply(filled, tmp_path, vendor, members):
    report = Catalog(filled).to_jsonl(tmp_path / "out", vendor)
    lines = (tmp_path / "out" / f"{vendor}.jsonl").read_text().splitlines()
    assert (report.ok, report.left_out) == (True, ("archive:logs/c.jsonl#c: it has no reply",))
    assert [list(json.loads(line).values())[-1][-1]["role"] in ("assistant", "model") for line in lines] == [
        True
    ] * 3
    assert (list(json.loads(lines[-1])), "Be brief." in lines[-1]) == (members, True)


def test_extract_takes_the_filters(filled, tmp_path):
    report = Catalog(filled).extract(tmp_path / "media", project="other")
    assert [path.read_bytes() for path in report.files] == PICTURES[1:]
    with report.table.open(encoding="utf-8-sig") as table:
        assert [row["source"] for row in csv.DictReader(table)] == ["archive:logs/c.jsonl"] * 2


@pytest.mark.slow
def test_a_lost_picture_is_a_failure_and_costs_nothing_else(filled, place, tmp_path):
    filled.delete("chat")
    for blob in place.blobs():
        place.remove(blob)
    report = Catalog(place.open()).to_parquet(tmp_path / "tables")
    assert (report.ok, report.conversations, "archive:logs/a.jsonl" in report.failures[0]) == (False, 3, True)


def test_a_conversation_with_a_lost_picture_is_no_example_for_fine_tuning(plain_place, log, logs, tmp_path):
    log.user("What is it?", attached(PICTURES[1])).reply("Noise.")
    PaidSession(logs / "b.jsonl").user("Hi").reply("Yes")
    plain_place.open().archive.add_all([logs])
    for blob in plain_place.blobs():
        plain_place.remove(blob)
    report = Catalog(plain_place.open()).to_jsonl(tmp_path / "out", "anthropic")
    assert (report.ok, report.conversations, "archive:logs/a.jsonl" in report.failures[0]) == (False, 1, True)
    assert "left out" not in report.files[0].read_text()


def test_extract_names_a_log_that_it_could_not_read(log, logs, tmp_path):
    log.user("Look", attached(PICTURES[0])).reply("Yes")
    # The log goes once it has been indexed.
    catalog = Catalog(logs, progress=lambda *_: log.path.unlink(missing_ok=True))
    with pytest.warns(ChatMediaWarning, match=r"not extracted: .*a\.jsonl"):
        assert not catalog.extract(tmp_path / "media").ok
