"""What the scan for secrets finds, and what it leaves alone."""

import base64
import gzip
import io
import json
import random
import string
import tempfile
from pathlib import Path

import pytest

from chatmedia import ChatMediaWarning, Message, Snapshot
from chatmedia.catalog import Catalog
from support import b64, png
from support.catalogs import PaidSession
from support.secrets import ALPHANUMERIC, HEX, URL_SAFE, key, nested, noise, private_key
from support.transcripts import add, compact_or_raise, words

UPPER = string.ascii_uppercase + "234567"
JWT = ".".join(
    base64.urlsafe_b64encode(each).decode().rstrip("=") for each in (b'{"alg":"HS256"}', b'{"sub":"4711"}')
)
SHAPES = [
    ("anthropic-key", key()),
    ("openai-key", f"sk-proj-{noise(1, 156, URL_SAFE)}"),
    ("openai-key", f"sk-{noise(1, 20)}T3BlbkFJ{noise(2, 20)}"),
    ("openrouter-key", f"sk-or-v1-{noise(1, 64, HEX)}"),
    ("deepseek-key", f"sk-{noise(1, 32, HEX)}"),
    ("google-api-key", f"AIza{noise(1, 35, URL_SAFE)}"),
    ("groq-key", f"gsk_{noise(1, 52)}"),
    ("xai-key", f"xai-{noise(1, 80)}"),
    ("hugging-face-token", f"hf_{noise(1, 34, string.ascii_letters)}"),
    ("aws-access-key-id", f"AKIA{noise(1, 16, UPPER)}"),
    ("github-token", f"ghp_{noise(1, 36)}"),
    ("github-token", f"github_pat_{noise(1, 22)}_{noise(1, 59)}"),
    ("gitlab-token", f"glpat-{noise(1, 20, URL_SAFE)}"),
    ("slack-token", f"xoxb-{noise(1, 12, string.digits)}-{noise(1, 13, string.digits)}-{noise(1, 24)}"),
    ("stripe-key", f"sk_live_{noise(1, 24)}"),
    ("stripe-key", f"sk_test_{noise(1, 99)}"),
    ("npm-token", f"npm_{noise(1, 36)}"),
    ("pypi-token", f"pypi-AgE{noise(1, 170, URL_SAFE)}"),
    ("jwt", f"{JWT}.{noise(1, 43, URL_SAFE)}"),
    ("private-key", private_key()),
    ("private-key", private_key(size=100)),
]


def scan(logs, text, *patterns):
    (logs / "any.txt").write_bytes(text if isinstance(text, bytes) else text.encode())
    return Catalog(logs).secrets(patterns)


@pytest.mark.parametrize(("rule", "secret"), SHAPES, ids=[rule for rule, _ in SHAPES])
def test_a_key_is_found_once_in_every_spelling_and_never_shown(logs, rule, secret):
    spellings = [nested(f"a\n{secret}\t", depth) for depth in range(4)]
    spellings += [
        nested(secret, 1).replace("/", "\\/").replace("-", "\\u002d"),
        f"\x1b[1m{secret}",
        f"?k%3D{secret}&",
    ]
    [found] = scan(logs, "first line\n" + " ".join(spellings))
    assert (found.rule, found.count, found.sources, found.lines) == (rule, 7, [str(logs / "any.txt")], [3])
    shown = sum(
        found.preview.count(secret[at : at + 4]) > 0
        for at in range(32 * (rule == "private-key"), len(secret) - 4)
    )
    assert (shown < len(secret) / 3, secret in repr(found)) == (True, False)


@pytest.mark.parametrize(
    ("rule", "text"),
    [
        ("aws-secret-key", f"aws_secret_access_key = {noise(1, 40, ALPHANUMERIC + '+/')}"),
        ("aws-secret-key", json.dumps({"SecretAccessKey": noise(2, 40)})),
        ("azure-storage-key", f"AccountName=a;AccountKey={noise(1, 86)}==;"),
        (
            "slack-webhook",
            f"https://hooks.slack.com/services/T0{noise(1, 8, UPPER)}/B0{noise(2, 8, UPPER)}/{noise(1, 24)}",
        ),
        ("url-password", "postgres://app:Wq7!rb2%40z@db.internal:5432/app"),
        ("url-password", "redis://:tangerine@cache/0"),
        ("private-key", "\n".join(f"{at:6}→{line}" for at, line in enumerate(private_key().splitlines(), 1))),
        ("private-key", private_key()[:500]),
        ("anthropic-key", f"KEY={key()}\n".encode("utf-16")),
        ("anthropic-key", gzip.compress(key().encode())),
    ],
    ids=lambda each: each[:20] if isinstance(each, str) else "bytes",
)
def test_secrets_that_their_surroundings_show(logs, rule, text):
    assert [found.rule for found in scan(logs, text)] == [rule]


def test_what_only_looks_like_a_secret_is_none(logs):
    signature = base64.urlsafe_b64encode(random.Random(0).randbytes(300)).decode()
    texts = [
        f"sk-ant-api03-{'x' * 40}",
        "sk-ant-api03-your-key-goes-here-0123456789-abc",
        "sk-proj-abcdefghijklmnopqrstuvwxyz0123456789",
        "AKIAIOSFODNN7" + "EXAMPLE",
        f"ghp_{'0' * 36}",
        f"task-{noise(1, 48)} risk_live_{noise(1, 24)}",
        "postgres://user:password@host postgres://postgres:postgres@db https://u:${TOKEN}@h https://u:***@h",
        "https://x-access-token:%s@github.com http://localhost:8080/a@b ssh://git@host:22",
        '"-----BEGIN RSA PRIVATE KEY-----" -----BEGIN PRIVATE KEY-----\n...\n-----END PRIVATE KEY-----',
        f"-----BEGIN PUBLIC KEY-----\n{noise(1, 64)}\n-----END PUBLIC KEY-----",
        f"msg_{noise(1, 24)} {noise(1, 40, HEX)} {noise(1, 64, HEX)} accessKey: {noise(1, 40, HEX)}",
        f"{signature}-ghp_{noise(1, 36)}-{signature}",
        b64(png(0, 300)),
    ]
    assert scan(logs, "\n".join(texts)) == []


def test_the_users_patterns(logs):
    [group, whole] = scan(
        logs, nested('corp-4711-abc "pin": "83é51"', 2), r"corp-\d+-\w+", '"pin": "([^"]+)"'
    )
    assert ([whole.rule, group.rule], whole.is_erasable, group.is_erasable) == (["custom"] * 2, True, False)
    assert scan(logs, "a" * 100_000, "(a+)+b") == []
    with pytest.raises(ValueError, match="not a regular expression"):
        scan(logs, "", r"(a)\1")


def test_it_scans_all_of_a_store_with_exact_lines(place):
    store, chance = place.open(), random.Random(0)
    filler = [b'"%b"\n' % line for line in words(0, 400_000).splitlines()]
    add(store, "clean", b"".join(filler))
    expected = {}
    for number in range(12):
        # Each log repeats the clean one in long extents, around a secret of its own.
        at, secret = chance.randrange(len(filler)), private_key(number) if number % 4 == 0 else key(number)
        add(store, "log", b"".join([*filler[:at], b'"%b"\n' % nested(secret, 1).encode(), *filler[at:]]))
        expected[f"archive:log.~{number + 1}~" if number < 11 else "archive:log"] = at + 1
    store.save(Snapshot(id="short", messages=[Message("user", private_key(20))]))
    store.save(Snapshot(id="long", messages=[words(1, 90_000).decode(), key(21)]))
    for _ in range(2):
        found = Catalog(store).secrets()
        assert {each.sources[0]: each.lines[0] for each in found} == expected | {"short": None, "long": None}
        compact_or_raise(store)


def test_filters_choose_the_sources_and_damage_is_named(plain_place, logs):
    store = plain_place.open()
    for number in range(2):
        store.archive.add(PaidSession(logs / f"{number}.jsonl", project=f"/p{number}").user(key(number)).path)
    assert [each.sources for each in Catalog(store).secrets(project="p1")] == [["archive:1.jsonl"]]
    plain_place.ruin(plain_place.files("archive/")[0])
    with pytest.warns(ChatMediaWarning, match="was not scanned"):
        assert len(Catalog(store).secrets()) == 1


def test_a_pipe_is_scanned_without_a_plain_copy_on_disk(logs, monkeypatch):
    written, cleanup = [], tempfile.TemporaryDirectory.cleanup

    def noting(folder):
        written.extend(path.read_bytes() for path in Path(folder.name).rglob("*") if path.is_file())
        cleanup(folder)

    monkeypatch.setattr(tempfile.TemporaryDirectory, "cleanup", noting)
    (logs / "any.txt").write_text(key(1))
    pipe = io.BytesIO(f"{b64(png(0, 300))}\nKEY={key()}\n{private_key()}".encode())
    found = Catalog([pipe, logs]).secrets()
    assert [(each.rule, each.sources, each.lines) for each in found] == [
        ("anthropic-key", [str(logs / "any.txt")], [1]),
        ("anthropic-key", ["standard input"], [2]),
        ("private-key", ["standard input"], [3]),
    ]
    assert written
    assert [content for content in written if key().encode() in content or png(0, 300) in content] == []
