"""An agent's database as one log for each conversation."""

import gzip
import io
import json
import shutil
import sqlite3
import subprocess
import sys
import tempfile
from contextlib import closing

import pytest

from chatmedia import FileStore, generate_key
from chatmedia.transcripts import read
from chatmedia.transcripts._databases import database_logs
from support import databases
from support.databases import add_events, add_session, add_turn, openclaw_database, opencode_database


def logs_of(path):
    return {log.id: [json.loads(line) for line in log.lines()] for log in database_logs(path)}


def versions(path):
    return {log.id: log.version for log in database_logs(path)}


def files_in(folder):
    return {path.name: (path.read_bytes(), path.stat().st_mtime_ns) for path in folder.iterdir()}


@pytest.fixture(params=[1, 2])
def opencode(tmp_path, request):
    path = tmp_path / "a #?% folder" / "opencode.db"
    with closing(opencode_database(path, request.param)) as connection:
        for id in ("ses_1", "ses_2"):
            add_session(connection, id)
            add_turn(connection, id, 0, f"Grüße from {id}", "Hello")
        yield path, connection


def test_each_session_is_a_log_without_other_tables(opencode):
    logs = logs_of(opencode[0])
    assert list(logs) == ["ses_1", "ses_2"]
    first, *rest = logs["ses_1"]
    assert (first["table"].removesuffix("_v2"), first["row"]["id"]) == ("session", "ses_1")
    assert {line["row"]["session_id"] for line in rest} == {"ses_1"}
    assert "Grüße from ses_1" in [line["row"]["data"].get("text") for line in rest]
    assert databases.SECRET not in str(logs)


@pytest.mark.parametrize("left", [("", "-wal", "-shm"), ("", "-wal"), ("",)])
def test_all_rows_are_seen_and_nothing_is_written(opencode, tmp_path, left):
    path, connection = opencode
    expected = logs_of(path)
    if left == ("",):
        connection.close()
    else:
        assert b"ses_1" not in path.read_bytes()
    (folder := tmp_path / "left").mkdir()
    for suffix in left:
        shutil.copyfile(f"{path}{suffix}", folder / f"opencode.db{suffix}")
    before = files_in(folder)
    assert logs_of(folder / "opencode.db") == expected
    assert files_in(folder) == before


def test_one_transaction_holds_while_another_process_writes(opencode):
    path, connection = opencode
    expected = logs_of(path)["ses_2"]
    table = expected[-1]["table"]
    connection.close()
    program = f"""
import sqlite3, sys
connection = sqlite3.connect(sys.argv[1], isolation_level=None, timeout=0)
for query in ("SELECT * FROM {table}", "DELETE FROM {table}", "PRAGMA wal_checkpoint"):
    print(connection.execute(query).fetchone() and "", flush=True)
    input()
"""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-S", "-c", program, path], bufsize=0, **pipes) as writer:
        writer.stdout.readline()
        with closing(database_logs(path)) as logs:
            next(logs)
            for _ in range(2):
                writer.stdin.write(b"\n")
                writer.stdout.readline()
            assert [json.loads(line) for line in next(logs).lines()] == expected
        assert table not in {line["table"] for line in logs_of(path)["ses_2"]}
        writer.stdin.write(b"\n")


def test_a_change_under_a_reader_without_a_lock_is_an_error(opencode):
    path, connection = opencode
    connection.close()
    with closing(database_logs(path)) as logs:
        log = next(logs)
        with closing(sqlite3.connect(path, isolation_level=None)) as writer:
            add_turn(writer, "ses_1", 1, "More " * 5000, "Yes")
        with pytest.raises(ValueError, match="changed while it was read"):
            list(log.lines())


def test_only_a_changed_session_gets_a_new_version(opencode):
    path, connection = opencode
    seen = [versions(path)]
    assert versions(path) == seen[0]
    for change in (
        lambda: add_turn(connection, "ses_1", 1, "More", "Ye"),
        lambda: add_turn(connection, "ses_1", 1, "More", "Yes"),
        lambda: add_session(connection, "ses_1", title="Renamed"),
    ):
        change()
        seen.append(versions(path))
    assert [len({each[id] for each in seen}) for id in ("ses_1", "ses_2")] == [4, 1]
    assert [log.modified.timestamp() * 1000 - databases.START for log in database_logs(path)] == [3000, 1000]


def test_openclaw_gives_its_events_also_the_compressed_ones(tmp_path):
    events = [{"type": "session", "id": "a"}, {"type": "label"}, {"type": "custom"}]
    with closing(openclaw_database(path := tmp_path / "openclaw-agent.sqlite")) as connection:
        add_events(connection, "a", [events[0], json.dumps(events[1], indent=1)])
        before = versions(path)
        text = json.dumps(events[2]).encode()
        # A zstd frame of one raw block.
        frame = (
            b"\x28\xb5\x2f\xfd\x20" + bytes([len(text)]) + (len(text) << 3 | 1).to_bytes(3, "little") + text
        )
        databases.insert(connection, "transcript_events", session_id="a", seq=2, event_zstd=frame)
        assert logs_of(path) == {"a": events}
        assert versions(path) != before


def test_a_database_of_an_encrypted_store_is_read_without_a_temporary_file(opencode, tmp_path, monkeypatch):
    path, connection = opencode
    connection.execute("PRAGMA wal_checkpoint(TRUNCATE)")
    store = FileStore(tmp_path / "encrypted", key=generate_key(), durable=False)
    with store.archive.open("opencode.db", "wb") as file:
        file.write(path.read_bytes())
    expected = [(each.id, list(each.messages)) for each in read(path)]
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "missing"))
    found = [(each.id, list(each.messages)) for each in read("archive:opencode.db", store=store)]
    assert (len(found), found) == (2, expected)


@pytest.mark.parametrize("encode", [bytes, gzip.compress], ids=["pipe", "compressed"])
def test_no_database_is_copied_to_a_plain_file(opencode, tmp_path, monkeypatch, encode):
    path, connection = opencode
    connection.execute("PRAGMA wal_checkpoint(TRUNCATE)")
    expected, content = [list(each.messages) for each in read(path)], encode(path.read_bytes())
    (compressed := tmp_path / "opencode.db.gz").write_bytes(content)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "missing"))
    found = [list(each.messages) for each in read(io.BytesIO(content) if encode is bytes else compressed)]
    assert (len(found), found) == (2, expected)
    monkeypatch.setattr("chatmedia.transcripts._read._MAX_DATABASE_IN_MEMORY", 1000)
    with pytest.raises(ValueError, match="too large to read in memory; write it to a plain file"):
        list(read(io.BytesIO(content)))


def test_other_files_are_refused(tmp_path):
    with closing(sqlite3.connect(path := tmp_path / "other.db")) as connection:
        connection.execute("CREATE TABLE session (id, token)")
    with pytest.raises(ValueError, match=r"other\.db is a database, but neither"):
        logs_of(path)
    path.write_bytes(path.read_bytes()[:100] + b"\xff" * 5000)
    with pytest.raises(ValueError, match=r"other\.db cannot be read as a database"):
        logs_of(path)
    path.write_text("text")
    with pytest.raises(ValueError, match="not an SQLite database"):
        logs_of(path)
