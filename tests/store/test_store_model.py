"""Random lives of a store, against a model of what must still be readable and what must be gone."""

import itertools
import shutil
import threading
import warnings
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from random import Random

import pytest

from chatmedia import ChatClient, ConflictError, Media, Message, Snapshot
from support import b64, png
from support.filled_stores import NOW
from support.places import KEY, Folder
from support.screenshots import screenshot
from support.secrets import key as made_up_key
from support.slow import slow_except
from support.transcripts import add, append, contents, log, read, words

MODEL = "anthropic:claude-sonnet-5-6"
# Every third is one that `compact` recompresses.
IMAGES = [png(seed) if seed % 3 else screenshot(seed, (128, 72)) for seed in range(12)]


@dataclass
class PackedFile:
    content: bytes
    images: set[int]
    packed_at: Path
    """The path that it was packed to, which names its pin until another file is packed there."""
    has_that_pin: bool = True


@dataclass
class Conversation:
    messages: object
    images: set[int]


class Life:
    """Each `do_` method is one operation. It changes the store, and the model with it."""

    def __init__(self, place, folder, seed, provider):
        self.place, self.store, self.folder, self.random = place, place.open(), folder, Random(seed)
        self.options = {name: place.options[name] for name in ("key", "hash") if name in place.options}
        self.backup = Folder(folder / "backup", **self.options).open()
        provider.default = lambda _: "Seen."
        self.client_options = provider.options(MODEL)
        self.chats: set[str] = set()
        self.archived: dict[str, bytes] = {}
        """What each packed file in the archive unpacks to."""
        self.files: dict[Path, PackedFile] = {}
        self.conversations: dict[str, Conversation] = {}
        self.transcripts: dict[str, bytes] = {}
        self.names = map(str, itertools.count())

    def some_images(self):
        return self.random.sample(range(len(IMAGES)), self.random.randint(1, 3))

    def pack(self, path, images, start=b""):
        content = start + b"".join(b64(IMAGES[index]).encode() + b"\n" for index in images)
        (self.folder / "source").write_bytes(content)
        self.store.pack_file(self.folder / "source", path)
        for file in self.files.values():
            file.has_that_pin &= file.packed_at != path
        return PackedFile(content, set(images), path)

    def do_pack(self):
        path = self.folder / self.random.choice(["today", "agent"])
        self.files[path] = self.pack(path, self.some_images())

    def do_repack(self):
        if paths := [path for path, file in self.files.items() if file.packed_at == path]:
            path = self.random.choice(paths)
            grown = self.pack(path, self.some_images(), self.files[path].content)
            grown.images |= self.files[path].images
            self.files[path] = grown

    def do_rename(self):
        if self.files:
            path = self.random.choice(list(self.files))
            self.files[path.rename(self.folder / next(self.names))] = self.files.pop(path)

    def do_unpin(self):
        if paths := [path for path, file in self.files.items() if file.has_that_pin]:
            path = self.random.choice(paths)
            if self.random.random() < 0.5:
                path.unlink()
            self.store.unpin(str(self.files.pop(path).packed_at))
            path.unlink(missing_ok=True)

    def save(self, id, snapshot, images):
        if id in self.conversations:
            snapshot = snapshot.model_copy(update={"created_at": self.store.load(id).created_at})
        self.store.save(snapshot.model_copy(update={"id": id}), overwrite=True)
        self.chats.discard(id)
        self.conversations[id] = Conversation(snapshot.messages, set(images))

    def do_save(self):
        images = self.some_images()
        own = [Message("user", ["Look.", Media(IMAGES[index])]) for index in images]
        foreign = [{"role": "user", "content": b64(IMAGES[index])} for index in images]
        id = self.random.choice([*self.conversations, next(self.names)])
        self.save(id, Snapshot(messages=self.random.choice([own, foreign])), images)

    def do_edit_and_save_under_another_id(self):
        if self.conversations:
            id = self.random.choice(list(self.conversations))
            messages = self.store.load(id).messages
            edits = [[{"rating": 5, **each} for each in messages], [{"thread": messages}], [*messages, {}]]
            self.save(
                next(self.names), Snapshot(messages=self.random.choice(edits)), self.conversations[id].images
            )

    def do_delete(self):
        if self.conversations:
            id = self.random.choice(list(self.conversations))
            self.store.delete(id)
            del self.conversations[id]
            self.chats.discard(id)

    def do_chat(self):
        """A client starts or resumes a conversation, and may take its last turn back first."""
        id, images = self.random.choice([*sorted(self.chats), next(self.names)]), self.some_images()
        if id in self.chats:
            client = ChatClient.resume(self.store, id, **self.client_options)
        else:
            client = ChatClient(MODEL, store=self.store, id=id, **self.client_options)
        if client.history and self.random.random() < 0.3:
            client.rewind()
        text = words(self.random.randrange(3), self.random.choice([40, 40, 70_000])).decode()
        client.chat(text, *(IMAGES[index] for index in images))
        parts = [part for message in client.history for part in message.parts]
        sent = {IMAGES.index(part.media.read()) for part in parts if hasattr(part, "media")}
        assert ChatClient.resume(self.store, id, **self.client_options).history == client.history
        self.conversations[id] = Conversation(self.store.load(id).messages, sent)
        self.chats.add(id)

    def do_archive_packed_file(self):
        """Only the archive then keeps its media."""
        if paths := [path for path, file in self.files.items() if file.has_that_pin]:
            path, name = self.random.choice(paths), f"packed-{next(self.names)}"
            self.store.archive.add(path, name)
            file = self.files.pop(path)
            self.transcripts[name], self.archived[name] = path.read_bytes(), file.content
            path.unlink()
            self.store.unpin(str(file.packed_at))

    def logs(self):
        """The names that a program may write to."""
        return [name for name in self.transcripts if name not in self.archived and "~" not in name]

    def some_text(self):
        """It often repeats a part of what is stored, so that transcripts come to share frames."""
        earlier = self.random.choice([b"", *map(self.transcripts.get, self.logs())])[-50_000:]
        return earlier + log(self.random.randrange(30), self.random.choice([100, 5000, 40_000]))

    def do_add(self):
        name = self.random.choice(["today", "agent", next(self.names)])
        earlier = self.transcripts.get(name, b"")
        text = self.random.choice([b"", earlier]) + self.some_text()
        add(self.store, name, text)
        if not text.startswith(earlier):
            [kept] = {entry.name for entry in self.store.archive.list()} - set(self.transcripts)
            self.transcripts[kept] = earlier
        self.transcripts[name] = text

    def do_append(self):
        name, text = self.random.choice([*self.logs(), "agent"]), self.some_text()
        append(self.store, name, text)
        self.transcripts[name] = self.transcripts.get(name, b"") + text

    def do_delete_transcript(self):
        if self.transcripts:
            name = self.random.choice(list(self.transcripts))
            self.store.archive.delete(name)
            del self.transcripts[name]
            self.archived.pop(name, None)
            # A backup never deletes, and the name may come back with another text.
            for entry in self.backup.archive.list(name.partition(".~")[0]):
                self.backup.archive.delete(entry.name)

    def do_save_long(self):
        id = self.random.choice([*self.conversations, next(self.names)])
        images = self.some_images()
        text = words(self.random.randrange(3), self.random.randint(70_000, 90_000)).decode()
        self.save(
            id, Snapshot(messages=[Message("user", [text, *(Media(IMAGES[i]) for i in images)])]), images
        )

    def do_compact(self):
        # It is slow, so it comes up less often than the others.
        if self.random.random() < 0.3:
            self.store.compact(media=True, **self.random.choice([{}, {"grace": NOW}]))
            self.verify()

    def do_copy(self):
        """The life goes on in the copy."""
        if self.random.random() < 0.2:
            place = Folder(self.folder / f"copy-{next(self.names)}", **self.options)
            assert self.store.copy_to(place.open()).ok
            self.place, self.store = place, place.open()
            self.verify()

    def do_back_up(self):
        if self.random.random() < 0.5:
            self.back_up()

    def back_up(self):
        report = self.store.copy_to(self.backup)
        assert (report.conflicts, report.failures) == ((), ())
        self.verify(self.backup)

    def do_damage_and_repair(self):
        """The backup is damaged as often as the store, and then heals by the next copy."""
        if self.random.random() < 0.3:
            self.back_up()
            is_backup = self.random.random() < 0.5
            place = Folder(self.backup.path) if is_backup else self.place
            keys = [key for folder in ("text/", "archive/", "media/") for key in place.files(folder)]
            before = {key: place.read(key) for key in self.random.sample(keys, min(3, len(keys)))}
            for key in before:
                self.random.choice([place.flip, place.ruin, place.remove])(key)
            if is_backup:
                self.heal_backup(place, before)
            else:
                assert self.store.repair(self.backup).problems == ()
            self.verify()
            self.verify(self.backup)

    def heal_backup(self, place, before):
        with warnings.catch_warnings(action="ignore"):
            failures = self.store.copy_to(self.backup).failures
        # What the store has deleted or rewound since, only a copy of those very files can heal.
        for name in [*self.transcripts, *self.conversations]:
            assert not [each for each in failures if f" {name} is" in each or f" {name} was" in each]
        if failures:
            for key, content in before.items():
                problems = self.backup.check().problems
                if not key.startswith("archive/") or any(problem.name == key for problem in problems):
                    place.write(key, content)
        assert self.backup.repair().problems == ()

    def do_sync(self):
        """One of two copies is compacted and pruned while the other gains a log. Then each gets the other's files."""
        if isinstance(self.place, Folder) and self.random.random() < 0.15:
            other = Folder(
                shutil.copytree(self.place.where, self.folder / f"sync-{next(self.names)}"), **self.options
            )
            common = {key: other.read(key) for key in other.files()}
            name, text = f"synced-{next(self.names)}", self.some_text() + self.some_text()
            add(other.open(), name, text)
            self.store.compact()
            self.store.prune()
            for source, target in ((other, self.place), (self.place, other)):
                changed = [key for key in source.files() if common.get(key) != source.read(key)]
                for key in changed:
                    target.write(key, source.read(key))
                for key in (common.keys() - source.files()) & set(target.files()):
                    target.remove(key)
            self.transcripts[name] = text
            self.verify()
            self.verify(other.open())

    def do_erase(self):
        """The picture is new each time, so that the model need not know where else it stands."""
        if self.random.random() < 0.3:
            name, text = f"erased-{next(self.names)}", self.some_text()
            secret = png(self.random.randrange(100, 10**6), self.random.choice([10, 40, 90]))
            add(self.store, name, text + b64(secret).encode())
            self.do_back_up()
            other_name, other_text = f"beside-{next(self.names)}", self.some_text()
            beside = threading.Thread(target=self.random.choice([self.store.compact, self.store.prune]))
            adding = threading.Thread(target=self.add_surely, args=[other_name, other_text])
            beside.start()
            adding.start()
            with suppress(ConflictError):
                self.store.erase(Media(secret))
            beside.join()
            adding.join()
            self.store.erase(Media(secret))
            self.transcripts[other_name] = other_text
            self.transcripts[name] = read(self.store, name)
            assert len(self.transcripts[name].removeprefix(text)) < 200
            self.verify()

    def do_erase_text(self):
        if self.random.random() < 0.3:
            name, text, secret = (
                f"secret-{next(self.names)}",
                self.some_text(),
                made_up_key(self.random.random()).encode(),
            )
            add(self.store, name, text + b" " + secret)
            self.store.erase_text(secret)
            self.transcripts[name] = text + b" " + b"*" * len(secret)
            self.verify()

    def add_surely(self, name, text):
        try:
            add(self.store, name, text)
        except ConflictError:
            self.add_surely(name, text)

    def do_prune(self):
        self.store.prune(grace=NOW)
        self.verify()

    def verify(self, store=None):
        """A backup may hold more than the model, and the store itself may not."""
        store, may_hold_more = store or self.store, store is self.backup
        assert store.check().problems == ()
        for path, file in self.files.items():
            assert store.unpack(path.read_bytes()) == file.content
        for name, content in self.archived.items():
            assert store.unpack(read(store, name)) == content
        texts, ids = contents(store), {info.id for info in store.list()}
        assert {name: texts.get(name) for name in self.transcripts} == self.transcripts
        assert may_hold_more or (texts.keys(), ids) == (self.transcripts.keys(), set(self.conversations))
        for id, conversation in self.conversations.items():
            assert store.load(id).messages == conversation.messages
        for index in set().union(*(each.images for each in self.conversations.values())):
            assert store.get(f"sha256:{Media(IMAGES[index]).sha256}").read() == IMAGES[index]

    def live(self, steps):
        operations = [getattr(self, name) for name in dir(self) if name.startswith("do_")]
        for _ in range(steps):
            self.random.choice(operations)()
        self.do_prune()
        self.back_up()
        for id in self.conversations:
            self.store.delete(id)
        for name in self.transcripts:
            self.store.archive.delete(name)
        for pin in self.store.pins():
            self.store.unpin(pin)
        self.store.prune(grace=NOW)
        assert self.store.disk_usage().total_bytes == 0


@pytest.mark.parametrize("options", [{}, {"key": KEY, "hash": "blake3"}], ids=["plain", "encrypted-blake3"])
@pytest.mark.parametrize("seed", slow_except(range(8), 0))
def test_a_life_in_a_folder_loses_nothing(tmp_path, provider, seed, options):
    Life(Folder(tmp_path / "store", **options), tmp_path, seed, provider).live(150)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(2))
def test_a_life_in_a_bucket_loses_nothing(bucket, tmp_path, provider, seed):
    Life(bucket, tmp_path, seed, provider).live(60)
