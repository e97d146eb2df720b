"""A request that is planned from the earlier ones is the one that would be planned from nothing, for less work."""

import gc
import itertools
import random
import time
import warnings
from collections import Counter

import pytest

from chatmedia import (
    ChatClient,
    ChatMediaError,
    ConflictError,
    FileStore,
    Media,
    MediaPart,
    Message,
    ThinkingPart,
    ToolCallPart,
    ToolResultPart,
)
from chatmedia.chat._model import Model
from chatmedia.planning import _converter, _overflow, _plan, _planner
from chatmedia.planning._cache import Pass, PlanCache
from chatmedia.providers import _encoding, _truncation
from chatmedia.providers._wire import ToolSpec
from chatmedia.testing import FakeModel
from support.fake_provider import WIRES, Answer, Failure, Tokens
from support.media_files import image, pdf, screenshot, turned
from support.slow import slow_except

OVERFLOWS = [
    ["omit"],
    ["omit", "convert"],
    ["omit", "upload"],
    ["omit", "upload", "convert"],
    ["convert"],
    ["upload"],
]
CAPS = {
    "max_images": [3, 6],
    "max_request_bytes": [40_000, 120_000],
    "max_image_side": [48],
    "max_pages": [5],
}
RULE_FOR_MANY = {"many_images": 4, "max_image_side_when_many": 40}
FILES = [
    *(image("PNG", size=(side, side), seed=side) for side in (8, 12, 16, 30, 44, 60)),
    image("JPEG", size=(20, 20)),
    turned(),
]
DOCUMENT = pdf(2)


class Life:
    """Random use of one conversation. `seen` has all that the provider and the caller have got from it."""

    def __init__(self, seed, wire, provider, account, folder):
        self.noise = noise = random.Random(f"{wire.model} {seed}")
        self.provider, self.account, self.seen = provider, account, []
        self.store = FileStore(folder, durable=False) if noise.randrange(3) else None
        profile = {name: noise.choice(values) for name, values in CAPS.items() if noise.randrange(3)}
        profile |= RULE_FOR_MANY if noise.randrange(3) == 0 else {}
        overflow = OVERFLOWS[seed % len(OVERFLOWS)]
        if "omit" not in overflow:
            # These caps would soon refuse every turn.
            profile = {"max_request_bytes": 120_000} | (
                {"max_image_side": 48} if "convert" in overflow else {}
            )
        self.models = [wire.model, noise.choice(list(WIRES.values())).model]
        self.options = {
            "overflow": overflow,
            "profile": profile,
            "cache": bool(noise.randrange(2)),
            "commit": noise.choice(["auto", "turn", "step"]),
            "max_steps": 9,
            "max_retries": 0,
            "fallback": [{"model": self.models[1], "profile": profile, **provider.options(self.models[1])}],
        }
        self.client = ChatClient(
            wire.model, store=self.store, id="a", **self.options, **provider.options(wire.model)
        )
        self.do_set_tools()
        provider.default = self.answer

    def live(self, count):
        often = [self.do_chat] * 8 + [self.do_add, self.do_proceed]
        actions = often + [getattr(self, name) for name in dir(self) if name.startswith("do_")]
        for _ in range(count):
            self.provider.requests.clear()
            with warnings.catch_warnings(record=True) as given:
                warnings.simplefilter("always")
                try:
                    outcome = self.noise.choice(actions)()
                except ConflictError:
                    outcome = self.do_resume()
                except (ChatMediaError, ValueError) as error:
                    outcome = type(error), str(error).replace(str(self.store and self.store.path), "")
            requests = [each for each in self.provider.requests if each.format]
            self.seen += [(each.path, each.headers.get("anthropic-beta"), each.raw) for each in requests]
            self.seen.append((outcome, [str(each.message) for each in given]))
        return self.seen

    def files(self):
        chosen = self.noise.choices([*FILES, DOCUMENT], k=self.noise.choice([0, 1, 1, 1, 2]))
        return [Media(each, name=self.noise.choice([None, "a", "é"])) for each in chosen]

    def text(self):
        return self.noise.choice('a"é') * self.noise.choice([1, 20, 900])

    def answer(self, request):
        noise = self.noise
        if noise.randrange(25) == 0:
            return Failure(noise.choice([529, 529, 413, 400]))
        if noise.randrange(5):
            calls = [("look", {})] * noise.choice([1, 1, 2])
            return Answer(calls=calls, thinking=noise.choice([None, "Hm."]))
        makes_image = request.format in ("gemini", "responses") and noise.randrange(3) == 0
        return Answer(noise.choice(["OK", '{"n": 1}']), images=[FILES[0]] if makes_image else [])

    def do_chat(self):
        return self.client.send(self.text(), *self.files()).losses

    def do_chat_without_remembering(self):
        return self.client.send(self.text(), *self.files(), remember=False).losses

    def do_ask_with_corrections(self):
        schema = {"type": "object", "properties": {"n": {"type": "integer"}}, "required": ["n"]}
        return self.client.send(self.text(), target=schema, retries=2).losses

    def do_proceed(self):
        return self.client.proceed().losses

    def do_add(self):
        self.client.add(self.text(), *self.files())

    def do_check(self):
        self.client.check(self.text(), *self.files())

    def do_rewind(self):
        self.client.rewind(self.noise.choice([1, 2]))

    def do_remove_media(self):
        self.client.remove_media(self.noise.choice(FILES))

    def do_set_tools(self):
        def look() -> list[Media | str]:
            return [self.text(), *self.files()]

        look.__doc__ = self.text()
        self.client.set_tools([look])

    def do_lose_uploads(self):
        self.account.files.clear()

    def do_erase(self):
        if self.store:
            self.store.erase(Media(self.noise.choice(FILES)))

    def do_resume(self):
        model = self.noise.choice(self.models)
        options = self.options | self.provider.options(model) | {"model": model, "system": self.text()}
        if self.store and self.client.history:
            self.client = ChatClient.resume(self.store, "a", **options)
        else:
            self.client = ChatClient.restore(self.client.snapshot(), **options)
        self.do_set_tools()


@pytest.mark.parametrize("seed", slow_except(range(len(OVERFLOWS)), 3))
def test_every_request_is_the_one_that_is_planned_without_a_cache(
    wire, seed, provider, account, tmp_path, monkeypatch
):
    def life(name):
        monkeypatch.setattr("support.fake_provider._ids", itertools.count(1))
        account.files.clear()
        account._numbers = itertools.count(1)
        return Life(seed, wire, provider, account, tmp_path / name).live(25)

    def measured_request(model, prompt):
        request = build(model, prompt)
        assert request.size == request.body.size
        return request

    build = Model.request
    monkeypatch.setattr(Model, "request", measured_request)
    # The account's own check of thinking blocks would refuse the made-up signatures.
    monkeypatch.setattr("support.fake_account._has_stale_thinking", lambda _: False)
    monkeypatch.setattr(_planner, "LEAST_CACHED_MESSAGES", 0)
    provider.validate = False
    cached = life("cached")
    monkeypatch.setattr(PlanCache, "resume", lambda *_: Pass())
    uncached = life("uncached")
    assert len(cached) > 25
    for one, other in zip(cached, uncached, strict=True):
        assert one == other


def run_agent(model, steps, on_step, **options):
    numbers = itertools.count()

    def look() -> Media:
        on_step()
        return Media(image("PNG", size=(12, 12), seed=next(numbers)))

    with FakeModel(*(ToolCallPart(f"call_{n}", "look", {}) for n in range(steps)), "Done.") as fake:
        client = ChatClient(model, max_steps=None, cache=True, **options)
        client.set_tools([look])
        client.chat("Go.", screenshot(width=8, height=8))
    return fake.requests


@pytest.mark.filterwarnings("ignore::chatmedia.ChatMediaWarning")
@pytest.mark.parametrize("overflow", ["omit", ["omit", "convert"]], ids=str)
@pytest.mark.parametrize("has_store", [False, True], ids=["no store", "store"])
def test_a_late_step_works_on_no_more_messages_than_an_early_one(
    wire, overflow, has_store, store, monkeypatch
):
    work, per_step = Counter(), []

    def count(owner, name):
        function = getattr(owner, name)
        monkeypatch.setattr(owner, name, lambda *a, **k: work.update([name]) or function(*a, **k))

    count(_encoding, "portable_history")
    count(_plan, "_as_sent")
    count(_converter.Converter, "_share")
    count(_overflow._Window, "enforce_caps")
    count(_planner, "corrected")
    count(_planner, "file_violations")

    def on_step():
        per_step.append(work.copy())
        work.clear()

    profile = {"max_images": 4} | ({"max_image_side": 10} if "convert" in overflow else {})
    requests = run_agent(
        wire.model, 56, on_step, overflow=overflow, profile=profile, store=store if has_store else None
    )
    early, late = sum(per_step[26:32], Counter()), sum(per_step[50:56], Counter())
    assert len(requests[-1].messages) == 113
    assert len(early) >= 5
    assert late == early


@pytest.mark.filterwarnings("ignore::chatmedia.ChatMediaWarning")
@pytest.mark.parametrize("action", ["not remembered", "checked", "rewound", "removed", "released"])
def test_the_cache_holds_no_attachment_that_the_history_has_let_go(action, store):
    def is_alive():
        gc.collect()
        return any(
            type(each) is Media and id(each) == identity and each.name == "mine" for each in gc.get_objects()
        )

    media = Media(FILES[0], name="mine")
    identity, history = id(media), [Message("user", "Hi."), Message("assistant", "Hi.")] * 5
    with FakeModel(default="OK") as fake:
        options = {"overflow": "omit", "profile": {"max_images": 1}}
        client = ChatClient(WIRES["anthropic"].model, history=history, store=store, **options)
        if action == "checked":
            client.check("Look.", media)
        else:
            client.chat("Look.", media, remember=action != "not remembered")
        if action == "rewound":
            client.rewind()
        elif action == "removed":
            client.remove_media(media)
        elif action == "released":
            client.chat("Look.", FILES[1])
        fake.requests.clear()
    assert is_alive()
    del media
    assert not is_alive()


def bodies_with_and_without_cache(model, *prompts):
    planner = _planner.Planner()
    cached = [planner.plan(model, prompt).draft.wire.body for prompt in prompts]
    return cached, [model.request(prompt).wire.body for prompt in prompts]


def steps_with_one_id(count):
    step = [
        Message("assistant", [ToolCallPart("0", "look", {})]),
        Message("tool", [ToolResultPart("0", "look", "Ok")]),
    ]
    return [Message("user", "Go."), *step * count]


@pytest.mark.parametrize(
    "name", [*(wire.model for wire in WIRES.values()), "mistral:local", "deepseek:local"]
)
def test_ids_instructions_and_tools_are_encoded_as_without_a_cache(name, provider):
    model, steps = Model(name, **provider.options(name)), steps_with_one_id(8)
    silent = [*steps, Message("assistant", ""), Message("user", "And?")]
    tools = [ToolSpec("look", "Looks.", {"type": "object"})]
    cached, uncached = bodies_with_and_without_cache(
        model,
        *(model.prompt("A", messages) for messages in (steps[:11], steps, silent, steps[:9], silent)),
        model.prompt("B", silent),
        model.prompt("B", silent, tools=tools),
    )
    assert cached == uncached


def test_the_id_of_a_spoken_reply_is_dropped_from_a_cached_request_when_it_expires(provider, monkeypatch):
    name, now = WIRES["openai-compatible"].model, time.time()
    model, planner = Model(name, **provider.options(name)), _planner.Planner()
    native = {model.provider: {"audio": {"id": "audio_1", "expires_at": now + 1000}}}
    spoken = Message("assistant", ["Hello.", MediaPart(Media(FILES[0]), native=native)])
    prompt = model.prompt(None, [Message("user", "Speak."), spoken, *steps_with_one_id(5)])
    assert planner.plan(model, prompt).draft.wire.body["messages"][1]["audio"] == {"id": "audio_1"}
    monkeypatch.setattr("time.time", lambda: now + 1000)
    assert planner.plan(model, prompt).draft.wire.body["messages"][1] == {
        "role": "assistant",
        "content": "Hello.",
    }


def test_the_tokens_of_earlier_messages_are_not_counted_again(provider, monkeypatch):
    counted, count = [], _truncation.least_tokens
    monkeypatch.setattr(_truncation, "least_tokens", lambda text: counted.append(text) or count(text))
    provider.default = Answer("OK", tokens=Tokens(input=5000))
    client = ChatClient("ollama:local", **provider.options("ollama:local"))
    for number in range(12):
        counted.clear()
        client.chat(f"Turn {number}")
    assert "Turn 11" in counted
    assert "Turn 8" not in counted


def client_after_a_login(client, provider):
    """Returns a client whose history is cached, and the early call in it that has a password."""

    def log_in(password: str, options: dict) -> str:
        return "Done."

    arguments = {"password": "hunter2", "options": {"codes": ["hunter3"], "tries": 1}}
    answers = iter([Answer(calls=[("log_in", arguments)])])
    provider.default = lambda _: next(answers, Answer("OK"))
    chat = client()
    chat.set_tools([log_in])
    for _ in range(_planner.LEAST_CACHED_MESSAGES):
        chat.chat("Go on.")
    return chat, next(part for part in chat.history[1].parts if isinstance(part, ToolCallPart))


def test_arguments_that_are_edited_in_place_reach_the_next_request(client, provider):
    def next_request():
        chat.chat("Go on.")
        return provider.requests[-1].raw.replace(b"\\", b"").replace(b" ", b"")

    chat, call = client_after_a_login(client, provider)
    assert b'{"password":"hunter2","options":{"codes":["hunter3"],"tries":1}}' in next_request()
    call.arguments["password"] = "removed"
    assert b'{"password":"removed","options":{"codes":["hunter3"],"tries":1}}' in next_request()
    call.arguments["options"]["codes"].clear()
    assert b'{"password":"removed","options":{"codes":[],"tries":1}}' in next_request()
    call.arguments["options"]["tries"] = True
    assert b'{"password":"removed","options":{"codes":[],"tries":true}}' in next_request()
    call.arguments["settings"] = call.arguments.pop("options")
    assert b'{"password":"removed","settings":{"codes":[],"tries":true}}' in next_request()
    call.arguments.clear()
    assert b"removed" not in next_request()


def test_native_data_that_is_edited_in_place_reaches_the_next_request(wire, provider):
    def next_request():
        body = planner.plan(model, prompt).draft.wire.body
        assert body == model.request(prompt).wire.body
        return str(body)

    model, planner = Model(wire.model, **provider.options(wire.model)), _planner.Planner()
    data, native = {"note": "hunter2"}, {}
    member = {"anthropic": "block", "responses": "item", "gemini": "part", "completions": "details"}
    reply = Message("assistant", [ThinkingPart(native=native), "Hello."])
    prompt = model.prompt(None, [Message("user", "Hi."), reply, *steps_with_one_id(5)])
    assert "hunter2" not in next_request()
    native[model.provider] = {member[wire.format]: data}
    assert "hunter2" in next_request()
    data["note"] = "removed"
    assert "removed" in next_request()
    native.clear()
    assert "removed" not in next_request()


def test_unedited_arguments_go_back_to_openai_as_the_model_spelled_them(provider):
    name, written = WIRES["openai"].model, '{ "city":"Z\\u00fcrich" }'
    model = Model(name, **provider.options(name))
    item = {"type": "function_call", "call_id": "a", "name": "look", "arguments": written}
    call = ToolCallPart("a", "look", {"city": "Zürich"}, native={model.provider: {"item": item}})
    prompt = model.prompt(None, [Message("user", "Go."), Message("assistant", [call])])
    assert model.request(prompt).wire.body["input"][1] == item
