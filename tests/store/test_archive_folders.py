"""`archive.add_all` and `archive.restore`: folders, what is left out, and what must never be lost."""

import gzip
import io
import json
import os
import random
import shutil
import stat
from datetime import timedelta
from pathlib import Path

import pytest

from chatmedia import FileStore, RestoredFile, SkippedFile, generate_key
from chatmedia.store._folders import is_store
from chatmedia.store.archive._names import named_source, source_of
from support import b64, png, run
from support.systems import needs_linux, needs_posix, needs_symlinks
from support.transcripts import add, contents, words

NOW = timedelta()


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    (tmp_path / "work").mkdir()
    monkeypatch.chdir(tmp_path / "work")


def write(name, data=b"a line\n"):
    path = Path(name)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(data)
    return path


def test_a_folder_goes_in_and_comes_out_with_progress(store):
    files = {"logs/a": b"one\n", "logs/sub/b": b"three\n"}
    for name, data in files.items():
        write(name, data)
    steps = []
    report = store.archive.add_all(
        ["logs", "absent"], remove=True, older_than=NOW, progress=lambda *step: steps.append(step)
    )
    assert [(file.name, file.status, file.removed) for file in report.files] == [
        (name, "new", True) for name in files
    ]
    assert (report.ok, len(report.failures), report.bytes_in) == (False, 1, 10)
    assert (steps, steps[-1]) == (sorted(steps), (20, 20))
    restored = store.archive.restore("logs/", ".", progress=lambda *step: steps.append(step))
    assert restored.files == tuple(RestoredFile(name, Path(name), len(data)) for name, data in files.items())
    assert (restored.ok, restored.size, steps[-1]) == (True, 10, (10, 10))
    assert {name: Path(name).read_bytes() for name in files} == files
    assert "overwrite=True" in store.archive.restore("logs/a", ".").failures[0]


def test_files_come_back_whose_frames_are_written_while_later_ones_are_compressed(store):
    sizes = [700_000, 30, 2_500_000, 400_000] * 5
    files = {f"logs/{number:02}": words(number, size) for number, size in enumerate(sizes)}
    for name, data in files.items():
        write(name, data)
    assert store.archive.add_all("logs").ok
    assert (contents(store) == files, store.check().ok) == (True, True)


def test_a_stream_is_added_under_a_name(store):
    [file] = store.archive.add_all(io.BytesIO(b"one\ntwo"), name="run").files
    assert (file.source, file.lines, contents(store)) == ("-", 2, {"run": b"one\ntwo"})
    with pytest.raises(ValueError, match="needs a name"):
        store.archive.add_all(io.BytesIO())


@pytest.mark.parametrize(
    ("pattern", "left"),
    [
        ("*.tmp", ["a", "cache/c", "sub/cache/d"]),
        ("cache", ["a", "b.tmp", "sub/e.tmp"]),
        ("/cache/", ["a", "b.tmp", "sub/cache/d", "sub/e.tmp"]),
        ("sub/*.tmp", ["a", "b.tmp", "cache/c", "sub/cache/d"]),
        ("**/cache/*", ["a", "b.tmp", "sub/e.tmp"]),
    ],
)
def test_exclude(store, pattern, left):
    for name in ("a", "b.tmp", "cache/c", "sub/cache/d", "sub/e.tmp"):
        write(f"logs/{name}")
    assert store.archive.add_all("logs", exclude=[pattern]).skipped == ()
    assert list(contents(store)) == [f"logs/{name}" for name in left]


def test_whether_a_name_has_dropped_its_suffix():
    for name in ("log.gz", "logo.svgz", "app.log.gz.1"):
        write(name, gzip.compress(b"x"))
    write("plain.gz")
    own = [source_of(name)[1:] for name in ("log.gz", "logo.svgz", "app.log.gz.1", "plain.gz")]
    assert own == [("log", True), ("logo.svgz", False), ("app.log.gz.1", False), ("plain.gz", False)]
    given = [("log.gz", "x"), (io.BytesIO(), "x"), ("log.gz", "x.gz"), ("logo.svgz", "x")]
    assert [named_source(*each).drops_suffix for each in given] == [True, True, False, False]


@needs_symlinks
@pytest.mark.parametrize("whose", ["ours", "another"])
@pytest.mark.parametrize("folder", ["text", "media"])
def test_a_stores_linked_folder_is_not_removed(store, folder, whose):
    linked = store if whose == "ours" else FileStore("disk/z-store")
    log = random.Random(0).randbytes(100_000).hex(" ").encode() + f' "{b64(png(side=100))}"'.encode()
    add(linked, "first", log)
    write("disk/log")
    moved = Path(shutil.move(linked.path / folder, "disk/moved")).resolve()
    (linked.path / folder).symlink_to(moved, target_is_directory=True)
    for paths in (["disk"], ["disk", *moved.iterdir()]):
        report = store.archive.add_all(paths, remove=True, older_than=NOW)
        assert SkippedFile(str(moved), "it belongs to a store") in report.skipped
    assert (linked.check().ok, contents(linked)["first"], Path("disk/log").exists()) == (True, log, False)


def test_the_key_is_never_removed():
    store = FileStore("store", key=(key := generate_key()))
    kept = [
        write("home/hex", key.hex().encode()),
        write("home/raw", key),
        write("home/wide", key.hex().encode("utf-16")),
    ]
    write("home/log")
    store.archive.add_all("home", remove=True, older_than=NOW)
    assert sorted(Path("home").iterdir()) == kept


@needs_symlinks
def test_what_is_skipped_is_counted_and_named(store):
    write("logs/shop/store.json", b'{"version": 2, "hash": "9f86d0"}')
    write("logs/.git/config")
    write("logs/a.tmp")
    FileStore("logs/inner")
    Path("logs/file-link").symlink_to("shop/store.json")
    Path("logs/folder-link").symlink_to("shop", target_is_directory=True)
    *named, counts, _ = run("archive", "add", "logs", "--exclude", "*.tmp").stdout.decode().splitlines()
    assert sorted(Path(line.split(": ")[0]).name for line in named) == [
        ".git",
        "file-link",
        "folder-link",
        "inner",
    ]
    assert (counts, list(contents(store))) == ("1 file: 1 new; 4 skipped", ["logs/shop/store.json"])
    skipped = json.loads(run("archive", "add", "logs", "--json").stdout)["skipped"]
    assert {"source": str(Path("logs/inner")), "reason": "it is a store"} in skipped


def test_a_store_with_a_damaged_config_is_still_a_store(store):
    add(store, "log", b"text")
    config = store.path / "store.json"
    whole = json.dumps(json.loads(config.read_bytes()) | {"parity": "00ff"}, indent=2).encode()
    damaged = [whole[:end] for end in range(len(whole))]
    damaged += [
        whole[:at] + bytes([whole[at] ^ 1 << bit]) + whole[at + 1 :]
        for at in range(len(whole))
        for bit in range(8)
    ]
    for content in damaged:
        config.write_bytes(content)
        assert is_store(store.path), content


def test_two_folders_of_one_name_do_not_take_turns(store):
    write("a/logs/log", b"first")
    write("b/logs/log", b"second")
    for _ in range(2):
        assert store.archive.add_all("a/logs").ok
        [failure] = store.archive.add_all("b/logs", remove=True, older_than=NOW).failures
        assert "--name" in failure
    assert store.archive.add_all("b/logs", name="b").ok
    assert contents(store) == {"b/log": b"second", "logs/log": b"first"}


def test_a_moved_folder_and_a_named_file_may_rewrite_a_name(store):
    store.archive.add_all(write("a/logs/log", b"first").parent)
    Path("a").rename("moved")
    assert store.archive.add_all(write("moved/logs/log", b"second").parent).ok
    assert store.archive.add_all(write("other", b"third"), name="logs/log").ok
    assert contents(store) == {"logs/log": b"third", "logs/log.~1~": b"first", "logs/log.~2~": b"second"}


def test_a_restored_copy_can_be_added_and_leaves_the_name_to_its_original(store):
    store.archive.add_all(write("logs/log", b"first").parent)
    store.archive.restore("logs", "out")
    assert [file.status for file in store.archive.add_all("out/logs").files] == ["unchanged"]
    assert [file.status for file in store.archive.add_all(write("logs/log").parent).files] == ["rewritten"]


def test_restore_does_not_cut_a_log_that_has_grown(store):
    store.archive.add_all([write("grown", b"one\n"), write("other", b"one\n")])
    write("grown", b"one\ntwo\n")
    write("other", b"something else\n")
    [failure] = store.archive.restore("", ".", overwrite=True).failures
    assert failure.startswith("grown: has grown")
    assert (Path("grown").read_bytes(), Path("other").read_bytes()) == (b"one\ntwo\n", b"one\n")


@needs_linux("read leases")
def test_restore_does_not_replace_a_log_that_is_being_written(store):
    store.archive.add(write("log"))
    with Path("log").open("ab") as file:
        assert "open for writing" in store.archive.restore("log", ".", overwrite=True).failures[0]
        assert os.path.samestat(os.fstat(file.fileno()), Path("log").stat())


@needs_posix("permissions")
def test_restore_makes_private_folders_and_leaves_others_alone(store):
    write("logs/private/log").parent.chmod(0o700)
    store.archive.add_all("logs")
    Path("shared/logs").mkdir(parents=True)
    Path("shared/logs").chmod(0o755)
    for folder in ("shared", "new"):
        store.archive.restore("logs", folder)
    modes = [
        stat.S_IMODE(Path(name).stat().st_mode) for name in ("shared/logs", "shared/logs/private", "new")
    ]
    assert modes == [0o755, 0o700, 0o700]


@pytest.mark.parametrize("padding", [1, 512, 100_000])
def test_zeros_after_a_gzip_member_are_skipped(store, padding):
    member = gzip.compress(b"one\n") + bytes(padding)
    write("logs/padded.gz", member * 2)
    write("logs/garbage.gz", member + b"something else")
    [failure] = store.archive.add_all("logs").failures
    assert ("garbage.gz" in failure, contents(store)) == (True, {"logs/padded": b"one\none\n"})


@pytest.mark.parametrize("damaged", ["logs/a", "logs/a.~1~"])
def test_one_unreadable_file_stops_nothing_else(store, damaged):
    add(store, "logs/a", b"first\n")
    store.archive.add_all(write("logs/a", b"second\n").parent)
    [file] = [
        path for path in (store.path / "archive").iterdir() if f'"{damaged}"'.encode() in path.read_bytes()
    ]
    file.write_bytes(file.read_bytes()[:-60])
    # The next numbered copy is looked for from the start.
    if damaged != "logs/a":
        store.archive.delete("logs/a")
        add(store, "logs/a", b"second\n")
    write("logs/a", b"third\n")
    write("logs/b", b"whole\n")
    added = run("archive", "add", "logs")
    assert [store.archive.lines(name)[0] for name in ("logs/a", "logs/b")] == [b"third\n", b"whole\n"]
    if damaged == "logs/a":
        assert b"only a backup has that" in added.stderr
        return
    for command, output in {
        "ls": b"logs/b",
        "grep whole": b"logs/b:1:whole",
        "restore logs -o out": b"restored",
    }.items():
        result = run("archive", *command.split())
        assert (result.returncode, output in result.stdout) == (1, True)
        assert (file.name.encode() in result.stderr, b"chatmedia repair" in result.stderr) == (True, True)
    assert Path("out/logs/b").read_bytes() == b"whole\n"
