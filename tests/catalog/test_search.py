"""What a search finds, and that it is what a plain scan of the events finds."""

import json
import random
import re
from datetime import UTC, datetime

import pytest

from chatmedia import Message, Snapshot
from chatmedia.catalog import Catalog
from chatmedia.transcripts import read
from support import b64, png
from support.agent_logs import meta, rollout, turn
from support.catalogs import PaidSession, found
from support.viewer import attached, call, result


@pytest.mark.parametrize(
    ("text", "matching", "other"),
    [
        ("The cache is cold", ["cold CACHE", '"cache is"', "cac*"], ['"is cache"', "cache warm", "cac"]),
        ("Die STRASSE in Köln", ["straße", "KÖLN", "koln", "Ko\u0308ln"], ["strase"]),
        ("ΟΔΟΣ Привет", ["οδος", "ПРИВЕТ"], ["прив"]),
        ("请检查数据库连接", ["数据库", "库", "连接 检查"], ["库数据", "数据连接"]),
        ("東京タワーへ行きます", ["タワー", "ﾀﾜｰ", "東京"], ["京東"]),
        ("서울에서 만나요", ["서울"], ["울서"]),
        ("हिन्दी भाषा", ["हिन्दी"], ["हिन"]),
        (
            "call parseHTTPRequest()",
            ["http", "HTTPRequest", "parsehttprequest", "parse_http"],
            ["parserequest"],
        ),
        ("in src/store/_archive.py:12", ["archive.py", "store/_archive", "src"], ["src/archive"]),
        ("max_retry_count = 3", ["retry", "retry_count"], ["count_retry"]),
        ("\x1b[31mFAILED\x1b[0m", ["failed"], ["31mFAILED"]),
        ("a" * 30 + "b", ["a" * 30 + "b"], ["a" * 30 + "c"]),
        ("NEAR(one) AND NOT two:three", ["NEAR( AND", 'two:three "NOT', "^one"], ["one OR four"]),
    ],
)
def test_words_in_any_script_and_case(catalog, log, text, matching, other):
    log.user(text)
    assert [words for words in matching if not found(catalog, words)] == []
    assert [words for words in other if found(catalog, words)] == []


def test_it_matches_text_and_neither_escapes_nor_members_nor_media(catalog, log):
    log.user("Look", attached(png()), f"![](data:image/png;base64,{b64(png(1))})")
    log.reply(call("1", "Write", content='first\nsecond "café"'))
    log.user(result("1", json.dumps({"output": json.dumps(["deep\ndown é"])})), result("2", r"C:\new\table"))
    assert found(catalog, '"first second" café') == ['{"content": "first second "café""}']
    assert [len(found(catalog, each)) for each in ('"deep down"', "new table")] == [1, 1]
    assert [
        each
        for each in ("nsecond", "ndown", "u00e9", "parentUuid", "iVBOR*", "payload")
        if found(catalog, each)
    ] == []


def test_a_hit_is_one_event_with_a_short_excerpt(catalog, log):
    log.user("Hello").reply(
        "filler " * 5000 + "the\nneedle " + "filler " * 5000, call("1", "Grep", pattern="needle")
    )
    second, first = catalog.search("needle")
    assert (first.source, first.conversation, first.event, first.kind) == (str(log.path), "a", 1, "reply")
    assert (first.time, first.project, first.title) == (
        datetime(2026, 3, 9, 10, 2, tzinfo=UTC),
        "/work/app",
        "Hello",
    )
    assert re.fullmatch("….{50,60}the needle .{110,120}…", first.text)
    assert catalog.search("needle", kind="tool_call") == [second]


def test_the_latest_come_first_through_all_rounds(catalog, logs):
    days = random.Random(0).sample(range(1, 200), 150)
    for day in days:
        log = PaidSession(logs / f"{random.Random(day).random()}.jsonl")
        log.user(f"common {day}", timestamp=1e9 + day * 86400).user(
            f"common {day + 0.5}", timestamp=1e9 + (day + 30.5) * 86400
        )
    times = [hit.time for hit in catalog.search("common", limit=1000)]
    assert (len(times), times) == (300, sorted(times, reverse=True))
    assert [hit.time for hit in catalog.search("common")] == times[:20]


def test_what_a_fork_has_copied_is_one_hit_in_its_origin(catalog, logs, log):
    log.user("needle").reply("Yes").user("needle")
    log.fork(logs / "0-fork.jsonl").user("Go on")
    base = [meta("base"), *turn("pin")]
    rollout(logs, "base", base)
    rollout(logs, "fork", [meta("fork", "base", base, forked_from_id="base"), *turn("other")], "02")
    assert [(hit.conversation, hit.event) for hit in catalog.search("needle")] == [("a", 2), ("a", 0)]
    assert [(hit.conversation, hit.kind) for hit in catalog.search("pin", kind="prompt")] == [
        ("base", "prompt")
    ]


def test_equal_messages_of_two_saved_conversations_are_two_hits(store):
    for id in "ab":
        store.save(Snapshot(id=id, messages=[Message("user", "The same")]))
    assert sorted(hit.source for hit in Catalog(store).search("same")) == ["a", "b"]


def test_since_finds_the_messages_of_a_saved_conversation_that_began_earlier(store):
    store.save(Snapshot(messages=[Message("user", "deadlock")], created_at=datetime(2020, 1, 1, tzinfo=UTC)))
    catalog = Catalog(store)
    limits = [{"since": "1d"}, {"until": "2020-01-02"}, {"until": "2019-12-30"}, {"since": "2999-01-01"}]
    assert [len(list(catalog.search("deadlock", **each))) for each in limits] == [1, 1, 0, 0]


def test_the_filters(catalog, logs):
    PaidSession(logs / "a.jsonl", "2026-03-01", "/work/app").user("word one").reply("Yes", model="gpt-5")
    PaidSession(logs / "b.jsonl", "2026-03-10", "/work/app2").user("word two").reply(
        "Yes", model="gpt-5-mini"
    )
    PaidSession(logs / "c.jsonl", "2026-03-20", r"C:\code\app").user("word three")
    (logs / "data.json").write_text('{"note": "word four"}')
    for filters, expected in [
        ({}, "three two one"),
        ({"since": "2026-03-05", "until": "2026-03-15"}, "two"),
        ({"until": datetime(2026, 3, 10, 10, 1, tzinfo=UTC)}, "one"),
        ({"since": "99999d"}, "three two one"),
        ({"project": "app"}, "three one"),
        ({"project": "/work"}, "two one"),
        ({"project": "/app"}, ""),
        ({"model": "GPT-5"}, "one"),
        ({"model": "gpt"}, "two one"),
        ({"format": "codex"}, ""),
        ({"format": "json"}, "four"),
    ]:
        assert " ".join(re.findall(r"word (\w+)", " ".join(found(catalog, "word", **filters)))) == expected, (
            filters
        )


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"words": "+++"}, ValueError, "archive grep"),
        ({"words": "a " * 2000}, ValueError, "at most 2000 bytes"),
        ({"words": "a", "kind": "user"}, ValueError, "use prompt, reply"),
        ({"words": "a", "since": "March"}, ValueError, "such as 7d"),
        ({"words": "a", "tool": "Bash"}, TypeError, "use since, until"),
    ],
)
def test_a_wrong_argument_is_named(catalog, arguments, error, message):
    with pytest.raises(error, match=message):
        catalog.search(**arguments)


@pytest.mark.slow
@pytest.mark.parametrize("is_archived", [False, True], ids=["on disk", "archived"])
def test_random_searches_agree_with_a_plain_scan(logs, store, is_archived):
    chance, words = random.Random(1), [f"w{number}" for number in range(25)]

    def text():
        return "".join(
            chance.choice(words) + chance.choice([" ", "\n", '"', "\\ ", " é "]) for _ in range(12)
        )

    for number in range(12):
        log = PaidSession(logs / f"{number}.jsonl", f"2026-03-{number + 1:02}")
        for step in range(8):
            log.user(f"<system-reminder>{text()}</system-reminder>{text()}")
            log.reply(
                {"type": "thinking", "thinking": text()},
                text(),
                text(),
                call(str(step), "Bash", command=text()),
            )
            log.user(result(str(step), text(), attached(png(step)), text()))
    store.archive.add_all([logs])
    catalog = Catalog(store if is_archived else logs)
    scanned = {
        (each.id, number): " ".join(["", *re.findall(r"w\d+|é", event.text.replace("\\n", " ")), ""])
        for each in read(logs)
        for number, event in enumerate(each.events)
    }
    for _ in range(40):
        phrases = [
            " ".join(chance.sample(words, chance.choice([1, 1, 2]))) for _ in range(chance.randint(1, 3))
        ]
        hits = catalog.search(" ".join(f'"{each}"' for each in phrases), limit=10_000)
        expected = [place for place, text in scanned.items() if all(f" {each} " in text for each in phrases)]
        assert sorted((hit.conversation, hit.event) for hit in hits) == sorted(expected)


@pytest.mark.slow
def test_every_prompt_of_the_samples_is_found_at_its_place(samples):
    for folder in (samples / "sessions", samples / "more-sessions"):
        catalog = Catalog(folder)
        prompts = {event.text for each in read(folder) for event in each.events if event.kind == "prompt"}
        for text in prompts:
            if words := " ".join(text.replace('"', " ").split()[:5]):
                hit, *_ = catalog.search(f'"{words}"', kind="prompt")
                conversation = next(each for each in read(hit.source) if each.id == hit.conversation)
                assert hit._snippet.match.split()[0] in conversation.events[hit.event].text
