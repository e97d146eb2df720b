"""What the recipes' page cannot show by itself. `test_docs.py` runs its Python from top to bottom."""

import ast
import base64
import json
import os
import re
import sqlite3
import subprocess
import sys
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, TypedDict

import pytest
from langchain_core.messages import AIMessage, HumanMessage
from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.graph import END, START, StateGraph, add_messages
from ormsgpack import Ext

from chatmedia import FileStore, MediaMissingError
from chatmedia.integrations.langgraph import MediaSerializer
from chatmedia.transcripts import read
from support import png

DOCS = Path(__file__).resolve().parents[2] / "docs"
# An instrumentation calls OpenTelemetry's hook like this. The calls are more than its default queue holds.
UPLOADS = """
from opentelemetry.util.genai import types as otel
from opentelemetry.util.genai.completion_hook import load_completion_hook

hook = load_completion_hook()
picture = otel.BlobPart(mime_type="image/png", modality="image", content=open("a.png", "rb").read())
for _ in range(30):
    hook.on_completion(
        inputs=[otel.InputMessage(role="user", parts=[otel.TextPart(content="What is this?"), picture])],
        outputs=[otel.OutputMessage(role="assistant", parts=[otel.TextPart(content="A cat.")], finish_reason="stop")],
        system_instruction=[otel.TextPart(content="Be brief.")],
    )
"""


def example(page, start):
    """The page's one Python block that starts like this."""
    [block] = re.findall(rf"```python\n({start}.*?)```", (DOCS / page).read_text(encoding="utf-8"), re.DOTALL)
    return block


class State(TypedDict):
    messages: Annotated[list, add_messages]
    step: int
    file: Any


@dataclass
class Holder:
    content: Any


def encoded(data):
    return base64.b64encode(data).decode()


def asking_about(data):
    url = f"data:image/png;base64,{encoded(data)}"
    return [
        HumanMessage([{"type": "image_url", "image_url": {"url": url}}], id="1"),
        AIMessage("Seen.", id="2"),
    ]


def thread(name):
    return {"configurable": {"thread_id": name}, "recursion_limit": 200}


def counting_to(last, database, serde=None):
    builder = StateGraph(State).add_node("count", lambda state: {"step": state["step"] + 1})
    builder.add_edge(START, "count").add_conditional_edges(
        "count", lambda s: END if s["step"] >= last else "count"
    )
    return builder.compile(checkpointer=SqliteSaver(database, serde=serde))


def blobs(store):
    return sorted(path.read_bytes() for path in store.path.glob("media/*"))


@pytest.fixture
def database(tmp_path):
    with closing(sqlite3.connect(tmp_path / "checkpoints.db", check_same_thread=False)) as connection:
        yield connection


@pytest.mark.slow
@pytest.mark.parametrize("form", ["base64", "bytes"])
def test_a_hundred_steps_hold_an_image_once_and_resume_equal(store, tmp_path, form):
    image, path = png(side=577), tmp_path / "checkpoints.db"
    start = (
        {"messages": asking_about(image), "file": None}
        if form == "base64"
        else {"messages": [], "file": image}
    )
    with closing(sqlite3.connect(path, check_same_thread=False)) as database:
        counting_to(100, database, MediaSerializer(store)).invoke(start | {"step": 0}, thread("a"))
    assert blobs(store) == [image]
    assert sum(file.stat().st_size for file in tmp_path.rglob("*") if file.is_file()) < 3_000_000
    with closing(sqlite3.connect(path, check_same_thread=False)) as database:
        graph = counting_to(100, database, MediaSerializer(FileStore(store.path)))
        assert graph.get_state(thread("a")).values == start | {"step": 100}
        assert graph.invoke({"step": 100}, thread("a")) == start | {"step": 101}


def test_checkpoints_from_before_are_read(store, database):
    start = {"messages": asking_about(png()), "file": png(1)}
    counting_to(2, database).invoke(start | {"step": 0}, thread("a"))
    assert counting_to(3, database, MediaSerializer(store)).invoke({"step": 2}, thread("a")) == start | {
        "step": 3
    }


@pytest.mark.parametrize(
    "around",
    [
        bytes,
        bytearray,
        encoded,
        lambda data: base64.urlsafe_b64encode(data).decode().rstrip("="),
        lambda data: base64.encodebytes(data).decode(),
        lambda data: [65, encoded(data), 66, data, data, f"é ![]({encoded(data)})"],
        lambda data: {(1, 2): {Holder.__name__: {data}}, 3: Holder([Holder(data)])},
        lambda data: {"text": json.dumps({"image": encoded(data)}), "pointer": "chatmedia+sha256:0~"},
    ],
)
def test_every_form_gives_the_file_itself_and_comes_back(store, around):
    serde = MediaSerializer(store, allowed_msgpack_modules=[Holder])
    # Their lengths end in bytes that are base64 characters, and in others.
    images = [png(side=side) for side in range(32, 48)]
    for image in images:
        kind, packed = serde.dumps_typed(around(image))
        restored = serde.loads_typed((kind, packed))
        assert (restored, type(restored), len(packed) < 1000) == (around(image), type(around(image)), True)
    assert blobs(store) == sorted(images)


@pytest.mark.parametrize(
    "value", [None, b"", {"a": 1}, "Plain words. " * 999, "chatmedia+ " * 999, Ext(99, b"\xc1" * 3000)]
)
def test_a_value_without_media_is_written_as_usual(store, value):
    assert MediaSerializer(store).dumps_typed(value) == JsonPlusSerializer().dumps_typed(value)


def test_a_pointer_in_a_users_text_stays_text(store):
    serde, pointer = MediaSerializer(store), store.pack(encoded(png(1)).encode())
    value = [png(), pointer, pointer.decode() * 30, pointer * 30]
    assert serde.loads_typed(serde.dumps_typed(value)) == value


def test_langgraphs_own_options_hold(store):
    value = [range(3), encoded(png())]
    pickling = MediaSerializer(store, pickle_fallback=True)
    kind, packed = pickling.dumps_typed(value)
    assert (kind, pickling.loads_typed((kind, packed))) == ("chatmedia:pickle", value)

    strict = SqliteSaver(None, serde=MediaSerializer(store, allowed_msgpack_modules=None))
    written = strict.serde.dumps_typed(Holder(png()))
    assert not isinstance(strict.serde.loads_typed(written), Holder)
    assert strict.with_allowlist([(__name__, "Holder")]).serde.loads_typed(written) == Holder(png())


def test_missing_media_is_an_error(store, tmp_path):
    written = MediaSerializer(store).dumps_typed(png())
    with pytest.raises(MediaMissingError):
        MediaSerializer(FileStore(tmp_path / "other")).loads_typed(written)


def test_the_recipe_frees_only_the_media_of_deleted_threads(store, database):
    block = example("pack.md", "def free_media")
    exec(ast.unparse(ast.parse(block).body[0]), recipe := {})
    graph, shared = counting_to(2, database, MediaSerializer(store)), asking_about(png())

    def free_after_deleting(name):
        graph.checkpointer.delete_thread(name)
        recipe["free_media"](store, database)
        for path in (*store.path.glob("media/*"), *store.path.glob("retired/*")):
            os.utime(path, (0, 0))
        recipe["free_media"](store, database)
        return blobs(store)

    for name, seed in (("a", 1), ("b", 2)):
        graph.invoke({"messages": shared, "file": png(seed), "step": 0}, thread(name))
    assert free_after_deleting("a") == sorted([png(), png(2)])
    assert graph.get_state(thread("b")).values == {"messages": shared, "file": png(2), "step": 2}
    assert (free_after_deleting("b"), store.pins()) == ([], [])
    graph.invoke({"messages": shared, "file": None, "step": 0}, thread("c"))
    assert free_after_deleting("a") == [png()]


@pytest.mark.slow
@pytest.mark.parametrize("format", ["json", "jsonl"])
def test_opentelemetrys_uploads_arrive_whole(tmp_path, monkeypatch, format):
    (tmp_path / "a.png").write_bytes(image := png(side=200))
    monkeypatch.setenv("OTEL_INSTRUMENTATION_GENAI_UPLOAD_FORMAT", format)
    program = example("archive.md", "import os") + UPLOADS
    done = subprocess.run([sys.executable, "-c", program], cwd=tmp_path, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    store = FileStore(tmp_path / "my-store")

    def parts_of(kind):
        names = [each.name for each in store.archive.list("otel/") if each.name.endswith(f"_{kind}.{format}")]
        values = [json.loads(line) for name in names for line in store.archive.lines(name)]
        return sorted(
            [part["content"] for part in (each[0] if format == "json" else each)["parts"]] for each in values
        )

    assert parts_of("inputs") == [["What is this?", encoded(image)]] * 30
    assert parts_of("outputs") == [["A cat."]] * 30
    assert blobs(store) == [image]
    conversation = next(read("archive:otel/", store=store))
    assert [event.text for event in conversation.events] == ["Be brief.", "What is this?", "A cat."]
    assert conversation.messages[0].media[0].read() == image


def test_a_missing_extra_says_what_to_install():
    program = "import sys; sys.modules['ormsgpack'] = None; import chatmedia.integrations.langgraph"
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert 'ConfigError: MediaSerializer needs ormsgpack: pip install "langgraph-checkpoint>=' in done.stderr
