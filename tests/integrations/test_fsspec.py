"""The archive through fsspec, as data tools use it."""

import itertools
import json
import os
import pickle
import shutil
import subprocess
import sys
from contextlib import closing

import fsspec
import pytest

from chatmedia import ConfigError, FileStore, StoreError, WrongKeyError
from support import b64, png
from support.places import KEY
from support.s3_proxy import Proxy
from support.transcripts import add, append, contents, log, words

NAMES = ["logs/2026/a.jsonl", "logs/2026/b.jsonl", "logs/c.txt", "logs-old/d.jsonl", "top.jsonl"]


@pytest.fixture
def fs(store):
    for name in NAMES:
        add(store, name, name.encode())
    return fsspec.filesystem("chatmedia", store=store)


def read(url, **options):
    with fsspec.open(url, **options) as file:
        return file.read()


@pytest.mark.slow
def test_the_entry_point_registers_the_protocol(store):
    add(store, "a", b"text")
    program = "import fsspec; print(fsspec.open('chatmedia://a', 'r').open().read())"
    assert subprocess.check_output([sys.executable, "-c", program]).strip() == b"text"


def test_a_store_is_an_object_a_folder_or_an_address(place):
    store = place.open()
    add(store, "a/b", log(0))
    assert read("chatmedia://a/b", store=store) == log(0)
    assert read("chatmedia://a/b", store=place.where, key=place.options.get("key")) == log(0)


def test_the_default_is_the_commands_store_and_key(tmp_path, monkeypatch):
    add(FileStore(tmp_path / "store", key=KEY), "a", b"text")
    assert read("chatmedia://a", key=KEY.hex()) == b"text"
    (tmp_path / "key").write_text(KEY.hex())
    monkeypatch.setenv("CHATMEDIA_KEY_FILE", str(tmp_path / "key"))
    assert read("chatmedia://a") == b"text"


@pytest.mark.parametrize("call", ["exists", "isfile", "isdir", "glob", "ls", "find", "info", "cat"])
def test_a_wrong_key_is_not_taken_for_an_absent_file(tmp_path, call):
    add(FileStore(tmp_path / "store", key=KEY), "a", b"text")
    assert fsspec.filesystem("chatmedia", key=KEY).exists("a")
    wrong = KEY[::-1].hex()
    fs = fsspec.filesystem("chatmedia", key=wrong)
    with pytest.raises(WrongKeyError) as raised:
        getattr(fs, call)("a")
    assert wrong not in f"{raised.value} {fs!r}"


def test_wrong_options_are_refused(store):
    with pytest.raises(ConfigError, match="leave key out"):
        fsspec.filesystem("chatmedia", store=store, key=KEY)
    with pytest.raises(TypeError, match="not int"):
        fsspec.filesystem("chatmedia", store=1)
    with pytest.raises(TypeError, match="pointer"):
        fsspec.filesystem("chatmedia", pointer=True)


def test_only_a_write_makes_a_store(tmp_path):
    fs = fsspec.filesystem("chatmedia", store=tmp_path / "new")
    with pytest.raises(StoreError, match="there is no store"):
        fs.ls("")
    assert not (tmp_path / "new").exists()
    fs.pipe("a", b"text")
    assert contents(FileStore(tmp_path / "new")) == {"a": b"text"}


def test_names_make_folders(fs):
    assert (
        fs.ls("", detail=False) == fs.ls("chatmedia:///", detail=False) == ["logs", "logs-old", "top.jsonl"]
    )
    assert [(each["name"], each["type"], each["size"]) for each in fs.ls("logs/")] == [
        ("logs/2026", "directory", 0),
        ("logs/c.txt", "file", 10),
    ]
    assert fs.ls("top.jsonl", detail=False) == fs.find("top.jsonl") == ["top.jsonl"]
    assert fs.find("") == sorted(NAMES)
    assert fs.find("logs", maxdepth=1, withdirs=True) == ["logs", "logs/2026", "logs/c.txt"]
    assert list(fs.walk("logs")) == [("logs", ["2026"], ["c.txt"]), ("logs/2026", [], ["a.jsonl", "b.jsonl"])]
    assert (fs.isdir("logs"), fs.isfile("logs"), fs.isdir("top.jsonl")) == (True, False, False)
    assert fs.du("logs") == sum(map(len, NAMES[:3]))


@pytest.mark.parametrize("name", ["log", "logs/none", "../top.jsonl", "a//b", "a\0"])
def test_an_absent_name(fs, name):
    assert (fs.exists(name), fs.find(name), fs.glob(f"{name}/*")) == (False, [], [])
    for call in (fs.info, fs.ls, fs.modified):
        with pytest.raises(FileNotFoundError):
            call(name)


@pytest.mark.parametrize(
    ("pattern", "expected"),
    [
        ("*.jsonl", ["top.jsonl"]),
        ("chatmedia://logs/**/*.jsonl", NAMES[:2]),
        ("logs*/?.*", ["logs-old/d.jsonl", "logs/c.txt"]),
        ("logs/*/[b-z].jsonl", NAMES[1:2]),
        ("logs/*", ["logs/2026", "logs/c.txt"]),
    ],
)
def test_globs(fs, pattern, expected):
    assert fs.glob(pattern) == expected


def test_a_name_that_is_also_a_folder_hides_nothing(fs, store):
    add(store, "logs/2026", b"file")
    assert fs.find("logs") == fs.glob("logs/**")[1:] == ["logs/2026", *NAMES[:3]]
    assert fs.cat("logs/2026") == b"file"


def test_a_glob_lists_the_archive_once_however_many_folders_there_are(bucket, s3_server):
    with closing(Proxy(s3_server.endpoint)) as proxy:
        store = bucket.open(endpoint=proxy.url)
        for name in NAMES:
            add(store, name, b"")
        proxy.reset()
        assert len(fsspec.filesystem("chatmedia", store=store).glob("**/*.jsonl")) == 4
        assert len(proxy.requests) == 2 + len(NAMES)


@pytest.mark.parametrize("pointers", [False, True])
def test_info_follows_the_transcript(store, pointers):
    fs, entry = fsspec.filesystem("chatmedia", pointers=pointers), add(store, "a", log(0))
    assert (fs.size("a"), fs.modified("a")) == (len(fs.cat("a")), entry.modified)
    assert fs.ls("")[0]["size"] == (None if pointers else entry.size)
    before = fs.ukey("a")
    append(store, "a", log(1))
    assert fs.size("a") == len(fs.cat("a"))
    assert fs.ukey("a") != before


@pytest.mark.slow
@pytest.mark.parametrize("pointers", [False, True])
def test_a_range_is_that_slice(store, pointers):
    # The first payload covers whole blocks of the reader, and what looks like a pointer crosses into the second.
    text = words(0, (1 << 20) - 5) + f' chatmedia+ "{b64(png(side=1000))}"\n'.encode() + log(1, 1_500_000)
    add(store, "a", text)
    expected = b"".join(store.archive.lines("a", pointers=pointers))
    assert store.unpack(expected) == text if pointers else expected == text
    fs = fsspec.filesystem("chatmedia", pointers=pointers)
    edges = [None, 0, 7, (1 << 20) + 3, (1 << 20) + 200, -1, -1_400_000, 1 << 50, -(1 << 50)]
    for start, end in itertools.product(edges, repeat=2):
        assert fs.cat_file("a", start, end) == expected[start:end], (start, end)
    with fs.open("a") as file:
        for offset in (2_000_000, 5, 1_048_000):
            file.seek(offset)
            assert file.read(100_000) == expected[offset : offset + 100_000]
        assert file.seek(0, os.SEEK_END) == len(expected)


def test_pointers_need_no_media_file(place):
    store, image = place.open(), png(side=100)
    add(store, "a", json.dumps({"image": b64(image)}).encode())
    cell = json.loads(read("chatmedia://a", store=store, pointers=True))["image"]
    assert store.get(cell).read() == image
    place.remove(*place.blobs())
    assert json.loads(read("chatmedia://a", store=store, pointers=True)) == {"image": cell}


def test_a_file_system_with_pointers_changes_nothing(fs, store):
    packed = fsspec.filesystem("chatmedia", pointers=True)
    for change in (
        lambda: packed.pipe("a", b""),
        lambda: packed.mv("top.jsonl", "a"),
        lambda: packed.rm(NAMES),
    ):
        with pytest.raises(PermissionError, match="only reads"):
            change()
    assert list(contents(store)) == sorted(NAMES)


def test_writing(store):
    for mode, text in [("x", "één\n"), ("w", "two\n"), ("a", "three\n")]:
        with fsspec.open("chatmedia://日誌/a b", mode, newline="") as file:
            file.write(text)
    with fsspec.open("chatmedia://c.gz", "wb", compression="infer") as file:
        file.write(b"text")
    assert read("chatmedia://c.gz", compression="infer") == b"text"
    fs = fsspec.filesystem("chatmedia")
    with pytest.raises(FileExistsError):
        fs.pipe_file("日誌/a b", b"", mode="create")
    with pytest.raises(NotImplementedError, match="transaction"), fs.transaction:
        fs.pipe("日誌/a b", b"")
    assert contents(store)["日誌/a b"] == b"two\nthree\n"


def test_copying_moving_and_removing(fs, store):
    fs.mv("logs", "moved", recursive=True)
    fs.cp("top.jsonl", "copy")
    with pytest.raises(shutil.SameFileError):
        fs.mv("copy", "chatmedia://copy")
    with pytest.raises(FileNotFoundError):
        fs.rm("moved")
    fs.rm("moved/2026", recursive=True)
    fs.rm("**/*.jsonl")
    assert contents(store) == {"copy": b"top.jsonl", "moved/c.txt": b"logs/c.txt"}


def test_folders_go_out_and_in(fs, tmp_path):
    fs.get("logs", str(tmp_path / "out"), recursive=True)
    fsspec.filesystem("chatmedia", store=tmp_path / "new").put(str(tmp_path / "out"), "logs", recursive=True)
    assert contents(FileStore(tmp_path / "new")) == {name: name.encode() for name in NAMES[:3]}


@pytest.mark.parametrize("given", ["object", "relative path", "default"])
def test_a_pickle_opens_the_same_store_elsewhere(tmp_path, monkeypatch, given):
    store = FileStore(tmp_path / "store", key=KEY)
    add(store, "a", log(0))
    monkeypatch.chdir(tmp_path)
    options = {
        "object": {"store": store},
        "relative path": {"store": "store", "key": KEY},
        "default": {"key": KEY},
    }
    pickled = pickle.dumps(fsspec.open("chatmedia://a", pointers=True, **options[given]))
    monkeypatch.chdir(tmp_path / "store")
    monkeypatch.setenv("CHATMEDIA_STORE", str(tmp_path / "other"))
    with pickle.loads(pickled) as file:
        assert file.read() == b"".join(store.archive.lines("a", pointers=True))


# fsspec leaves the file of its cache open.
@pytest.mark.filterwarnings("ignore:unclosed file:ResourceWarning")
@pytest.mark.parametrize("pointers", [False, True])
def test_tail_blocks_and_the_block_cache(store, tmp_path, pointers):
    add(store, "log", log(0))
    fs = fsspec.filesystem("chatmedia", store=store, pointers=pointers)
    text = fs.cat_file("log")
    assert (fs.tail("log", 10), fs.read_block("log", 5, None)) == (text[-10:], text[5:])
    assert fs.read_block("log", 0, 1, delimiter=b"\n") == text[: text.index(b"\n") + 1]
    options = {
        "chatmedia": {"store": store, "pointers": pointers},
        "blockcache": {"cache_storage": str(tmp_path / "c")},
    }
    assert [read("blockcache::chatmedia://log", **options) for _ in range(2)] == [text, text]


def test_a_folder_that_was_made_exists(fs):
    fs.makedirs("new/deep")
    fs.mkdir("logs/2026")
    assert (fs.isdir("new"), fs.ls("new", detail=False), fs.ls("new/deep")) == (True, ["new/deep"], [])
    assert fs.ls("logs", detail=False) == ["logs/2026", "logs/c.txt"]
    with pytest.raises(OSError, match="not empty"):
        fs.rmdir("new")
    fs.rm("new", recursive=True)
    assert not fs.exists("new")


def test_duckdb_writes_partitions(store):
    import duckdb

    database = duckdb.connect(config={"autoinstall_known_extensions": False})
    database.register_filesystem(fsspec.filesystem("chatmedia", store=store))
    rows = "SELECT range AS n, range % 2 AS odd, 1 AS day FROM range(4)"
    database.sql(f"COPY ({rows}) TO 'chatmedia://out' (FORMAT csv, PARTITION_BY (day, odd))")
    assert contents(store) == {
        "out/day=1/odd=0/data_0.csv": b"n\n0\n2\n",
        "out/day=1/odd=1/data_0.csv": b"n\n1\n3\n",
    }


@pytest.mark.parametrize("compression", [None, "gzip"])
@pytest.mark.parametrize("mode", ["w", "wb", "x"])
@pytest.mark.parametrize("through", ["fsspec", "file system"])
@pytest.mark.filterwarnings("ignore:.*never closed")
def test_a_with_block_that_raises_stores_nothing(store, through, mode, compression):
    def write_and_fail():
        if through == "fsspec":
            opened = fsspec.open("chatmedia://log", mode, compression=compression, store=store)
        else:
            opened = fsspec.filesystem("chatmedia", store=store).open("log", mode, compression=compression)
        with opened as file:
            file.write(b"half" if "b" in mode else "half")
            raise KeyError

    with pytest.raises(KeyError):
        write_and_fail()
    assert contents(store) == {}


def test_a_file_that_is_closed_while_an_error_is_handled_is_stored(store):
    earlier = fsspec.filesystem("chatmedia", store=store).open("earlier", "w")
    try:
        raise KeyError
    except KeyError:
        earlier.write("failed")
        earlier.close()
        with fsspec.open("chatmedia://report", "w", store=store) as file:
            file.write("failed")
    assert contents(store) == {"earlier": b"failed", "report": b"failed"}
