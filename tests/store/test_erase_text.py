"""An erased secret leaves every file of a store, changes nothing else, and does not come back."""

import json
import random
from datetime import timedelta

import pytest

from chatmedia import ChatClient, Media, Message, Snapshot
from chatmedia.catalog import Catalog
from support import png
from support.catalogs import catalog_files
from support.places import Folder
from support.secrets import key, nested, noise, private_key, traces_of
from support.transcripts import add, append, compact_or_raise, contents, log, read, words

KEY = key()
STARS = "*" * len(KEY)


def line(text, depth=1):
    return b'{"text": "%b"}\n' % nested(text, depth).encode()


def assert_only_blanked(before, after):
    assert len(before) == len(after)
    assert {new for old, new in zip(before, after, strict=True) if old != new} <= set(b"*")


@pytest.mark.parametrize("seed", [0, *(pytest.param(each, marks=pytest.mark.slow) for each in (1, 2))])
def test_no_trace_is_left_wherever_it_was_planted(place, seed):
    store, chance = place.open(), random.Random(seed)
    secrets = [key(seed), private_key(seed), f"pä/ss+{noise(seed, 22)}", private_key(seed, 100)]
    prose = [line(each.decode()) for each in words(seed, 150_000).splitlines()]

    def text():
        start = chance.randrange(len(prose))
        lines = prose[start : start + chance.choice([2, 60, 900])]
        for secret in chance.sample(secrets, 2):
            planted = (
                line(json.dumps(f"a\n{secret}\n"), 1) if chance.random() < 0.4 else line(f"KEY={secret}")
            )
            lines.insert(chance.randint(0, len(lines)), planted.replace(b"/", chance.choice([b"/", b"\\/"])))
        return b"".join(lines)

    for number in range(14):
        name, content, step = f"log-{chance.randrange(6)}", text(), chance.randrange(5)
        if step == 0:
            with store.archive.open(f"pipe-{number}", "ab") as file:
                cut = content.index(b"a\\\\n" if b"a\\\\n" in content else b"KEY=") + chance.randrange(5, 30)
                file.write(content[:cut])
                file.flush()
                file.write(content[cut:])
        elif step == 1:
            store.save(
                Snapshot(
                    id=f"chat-{number}",
                    messages=[Message("user", [chance.choice(secrets), content.decode()])],
                )
            )
        else:
            add(store, name, content)
        if number % 5 == 4:
            add(store, "deleted", text())
            store.archive.delete("deleted")
            store.compact()
    before = contents(store)
    assert traces_of(secrets, place) == secrets

    assert store.erase_text(secrets, dry_run=True).transcripts
    assert contents(store) == before
    report = store.erase_text(secrets)
    assert (set(report.transcripts), traces_of(secrets, place), store.check().ok) == (before.keys(), [], True)
    for name, after in contents(store).items():
        assert_only_blanked(before[name], after)
        assert [
            each for each in after.splitlines() if each + b"\n" not in prose and not json.loads(each)
        ] == []
    assert all(store.load(each.id).messages for each in store.list())
    assert store.erase_text(secrets).transcripts == ()


def test_later_writes_leave_it_out_and_a_grown_log_is_still_the_same_log(place, tmp_path):
    store, file = place.open(), tmp_path / "a.jsonl"
    file.write_bytes(log(0) + line(KEY))
    store.archive.add(file)
    assert store.erase_text(f" {KEY}\r\n").originals == (str(file),)
    with file.open("ab") as growing:
        growing.write(line(KEY, 2))
    [added] = store.archive.add_all([file]).files
    assert (added.status, added.erased) == ("grown", 1)
    assert read(store, "a.jsonl") == file.read_bytes().replace(KEY.encode(), STARS.encode())
    assert store.archive.add_all([file], remove=True, older_than=timedelta()).files[0].removed

    append(store, "pipe", line(KEY) + line(KEY)[:25])
    append(store, "pipe", line(KEY)[25:])
    store.save(Snapshot(id="chat", messages=[Message("user", f"Please use this key from now on: {KEY}")]))
    assert read(store, "pipe") == line(STARS) * 2
    assert [each.title for each in store.list()] == ["Please use this key from now on: …"]
    assert traces_of([KEY], place) == []


@pytest.mark.parametrize("size", [0, 100_000], ids=["in the tail", "in a frame"])
@pytest.mark.parametrize("way", ["flush", "add"])
def test_a_log_that_ends_within_it_loses_both_parts_once_it_goes_on(plain_place, tmp_path, size, way):
    store, backup, file = plain_place.open(), Folder(tmp_path / "backup"), tmp_path / "log"
    store.erase_text(KEY)
    start = words(0, size) + b"\n"
    content = start + line(KEY)
    with store.archive.open("log", "ab") if way == "flush" else file.open("ab") as log:
        for part in (content[:-60], content[-60:-10], content[-10:], line("more")):
            log.write(part)
            log.flush()
            if way == "add":
                assert store.archive.add_all([file]).files[0].status != "rewritten"
            assert store.copy_to(backup.open()).ok
    for place in (plain_place, backup):
        assert contents(place.open()) == {"log": start + line(STARS) + line("more")}
        place.open().prune(grace=timedelta())
        assert (traces_of([KEY], place), place.open().check().ok) == ([], True)


@pytest.mark.slow
def test_a_writer_that_has_taken_it_in_before_the_erasure_leaves_it_out(plain_place):
    # This is enough to be encoded before the file is closed, and repeats so much that no frame is written yet.
    store, rest = plain_place.open(), words(0, 100_000) * 140
    with store.archive.open("log", "wb") as file:
        file.write(line(KEY) + rest)
        store.erase_text(KEY)
    assert (read(store, "log") == line(STARS) + rest, store.archive.find("log").erased) == (True, 1)
    store.prune(grace=timedelta())
    assert (traces_of([KEY], plain_place), store.check().ok) == ([], True)


def test_a_client_sends_it_exactly_but_never_saves_it(place, provider):
    store, model = place.open(), "anthropic:claude-sonnet-5-6"
    store.erase_text([KEY, private_key()])
    provider.default = lambda _: "Seen."
    client = ChatClient(model, store=store, id="chat", **provider.options(model))
    for text in (f"Use {KEY}", words(0, 90_000).decode(), private_key(), "And?"):
        client.chat(text)
    assert provider.last.texts[0] == f"Use {KEY}"
    assert (traces_of([KEY, private_key()], place), store.list()[0].title) == ([], "Use …")
    assert ChatClient.resume(store, "chat", **provider.options(model)).history[0].text == f"Use {STARS}"


def test_only_the_frames_that_hold_it_are_written_again(plain_place):
    store = plain_place.open()
    for number in range(5):
        append(store, "log", words(number, 300_000) + (line(KEY) if number == 2 else b"\n"))
    before, text = set(plain_place.files("text/")), read(store, "log")
    store.erase_text(KEY)
    assert (len(before), len(before - set(plain_place.files("text/")))) == (5, 1)
    assert read(store, "log") == text.replace(KEY.encode(), STARS.encode())


def test_copy_erases_it_in_the_backup_and_a_backup_does_not_bring_it_back(place, tmp_path):
    secrets = [KEY, private_key()]
    store, backup, stale = place.open(), Folder(tmp_path / "backup"), Folder(tmp_path / "stale")
    for name in ("kept", "deleted"):
        add(store, name, log(0) + name.encode() + b"".join(map(line, secrets)))
    store.save(Snapshot(id="chat", messages=[Message("user", KEY), Message("assistant", private_key())]))
    for target in (backup, stale):
        store.copy_to(target.open(), decrypt=True)
    store.archive.delete("deleted")
    store.erase_text(secrets)
    Catalog(backup.open()).conversations()
    append(store, "kept", b"more\n")

    assert store.copy_to(backup.open(), decrypt=True).ok
    assert (traces_of(secrets, backup), catalog_files(backup.open())) == ([], [])
    assert (sorted(contents(backup.open())), read(backup.open(), "kept")) == (
        ["deleted", "kept"],
        read(store, "kept"),
    )
    assert store.copy_to(backup.open(), decrypt=True).copied == 0
    assert stale.open().copy_to(store).ok
    assert (traces_of(secrets, place), sorted(contents(store))) == ([], ["deleted", "kept"])


def test_a_key_whose_lines_a_tool_has_numbered_goes_too(plain_place):
    store, secret = plain_place.open(), private_key()
    add(store, "log", line("\n".join(f"{at:6}→{each}" for at, each in enumerate(secret.splitlines(), 1))))
    store.erase_text(secret.replace("\n", "\r\n"))
    assert traces_of([secret], plain_place) == []


def test_a_conversion_that_holds_it_goes_and_is_not_kept_again(plain_place):
    store = plain_place.open()
    media = store.put(Media(png()))._checked
    store._core.save_conversion(media, "0" * 64, line(KEY))
    store._core.save_conversion(media, "1" * 64, line("harmless"))
    store.erase_text(KEY)
    store._core.save_conversion(media, "2" * 64, line(KEY))
    assert [store._core.load_conversion(media, digit * 64) for digit in "012"] == [
        None,
        line("harmless"),
        None,
    ]


@pytest.mark.parametrize(
    ("secret", "before", "after"),
    [
        ("n4711-abc", rb'"C:\\n4711-abc" "\n4711-abc"', rb'"C:\\n********" "\n********"'),
        ("20481234", b'{"pin": 20481234}', b'{"pin": 99999999}'),
        ('pw": "k1z', b'{"pw": "k1z"}', b'{"**": "*9*"}'),
        ("Geheim-7", "a Geheim-7".encode("utf-16-le"), "a ********".encode("utf-16-le")),
    ],
    ids=["after a backslash", "a number", "across two strings", "UTF-16"],
)
def test_the_placeholder_keeps_a_file_valid(store, secret, before, after):
    add(store, "earlier", before)
    store.erase_text(secret)
    add(store, "later", before)
    assert contents(store) == {"earlier": after, "later": after}


def test_a_secret_that_holds_an_erased_one_goes_whole(store):
    add(store, "log", b"user-7:Tr0ub4dor@host")
    store.erase_text("Tr0ub4dor")
    store.erase_text("user-7:Tr0ub4dor")
    add(store, "log", b"user-7:Tr0ub4dor@host and more")
    assert contents(store) == {"log": b"*" * 16 + b"@host and more"}


def test_a_weak_password_is_erased_only_beside_its_user(store):
    add(store, "log", b"A tangerine in redis://app:tangerine@cache")
    store.erase_text(Catalog(store).secrets())
    assert read(store, "log") == b"A tangerine in redis://*************@cache"


@pytest.mark.parametrize("text", ["", "short", "aaaaaaaaaaaaaaaa", "*" * 20, noise(0, 20_000)], ids=len)
def test_what_can_be_no_secret_is_refused(store, text):
    with pytest.raises(ValueError, match="nothing was erased") as refusal:
        store.erase_text([KEY, text])
    assert (KEY in str(refusal.value), (store.path / "erased").exists()) == (False, False)


def test_the_store_remembers_only_lengths_and_salted_hashes(tmp_path):
    remembered = []
    for name in "ab":
        (place := Folder(tmp_path / name)).open().erase_text(KEY)
        compact_or_raise(place.open())
        [tombstone] = place.files("erased/")
        remembered += json.loads(place.read(tombstone))["texts"]
    assert [sorted(each) for each in remembered] == [["end", "salt", "sha256", "size"]] * 2
    assert remembered[0]["sha256"] != remembered[1]["sha256"]
