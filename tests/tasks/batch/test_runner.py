"""`run_batch`, against the fake provider."""

import asyncio
import io
import itertools
import threading
import time

import pytest
from PIL import Image

from chatmedia import (
    AuthError,
    ConfigError,
    Media,
    MediaRejectedError,
    ProviderError,
    RateLimitError,
    ResponseError,
    TextPart,
)
from chatmedia.chat import _pace, _targets
from chatmedia.tasks import TaskResponse, run_batch
from chatmedia.tasks.batch import _background
from chatmedia.tasks.batch._runner import Runner
from support import png
from support.fake_provider import WIRES, Drop, Failure, Hang
from support.media_files import made
from support.task_requests import PAID, RESULTS, TOTAL

LOCAL = WIRES["openai-compatible"].model
REQUEST = {"tasks": [PAID, TOTAL]}
SOON = {"retry-after": "0.05"}


def photos(count):
    return [Media(png(seed, 4)) for seed in range(count)]


@pytest.fixture
def batch(provider):
    provider.default = RESULTS

    def batch(inputs, model=LOCAL, request=REQUEST, **options):
        return run_batch(request, inputs, model=model, **provider.options(model) | options)

    return batch


def test_each_input_is_asked_by_itself_with_the_requests_own_media(batch, provider, wire):
    given = REQUEST | {"context": "Like the first?", "images": [Media(png(99))]}
    outcomes = dict(batch(photos(5), wire.model, given))
    assert [outcomes[each].results for each in photos(5)] == [RESULTS] * 5
    assert {(each.model, each.usage.total_tokens) for each in outcomes.values()} == {(wire.model, 120)}
    assert sorted(sent.media for sent in provider.requests) == sorted([png(99), png(n, 4)] for n in range(5))
    assert {sent.texts[0] for sent in provider.requests} == {"Like the first?"}


def test_the_schema_is_rewritten_once_for_all_inputs(batch, monkeypatch):
    made, rewrite = [], _targets.RewrittenSchema
    monkeypatch.setattr(_targets, "RewrittenSchema", lambda *given: made.append(given) or rewrite(*given))
    assert [each.results for _, each in batch(photos(5), concurrency=1)] == [RESULTS] * 5
    assert len(made) == 1


def test_files_that_are_slow_to_read_hold_up_no_other(batch, monkeypatch):
    everyone, load = threading.Barrier(8), Runner.load

    def load_together(*arguments):
        everyone.wait(30)
        return load(*arguments)

    monkeypatch.setattr(Runner, "load", load_together)
    assert [each.results for _, each in batch(photos(8), concurrency=8)] == [RESULTS] * 8


def test_quick_work_passes_the_turnstile_in_order_and_a_few_at_a_time(monkeypatch):
    monkeypatch.setattr(_background, "LONGEST_HOLD", 3600)
    monkeypatch.setattr("os.cpu_count", lambda: 2)
    inside, entries = set(), []

    async def work(turnstile, number):
        async with turnstile.passing():
            inside.add(number)
            entries.append((number, len(inside)))
            await asyncio.sleep(0)
            inside.remove(number)

    async def work_on_all():
        turnstile = _background.Turnstile()
        await asyncio.gather(*(work(turnstile, number) for number in range(9)))

    asyncio.run(work_on_all())
    assert [number for number, _ in entries] == list(range(9))
    assert max(count for _, count in entries) == 2


@pytest.mark.parametrize(
    "answer",
    [{}, [], {"paid": "yes"}, {"paid": {"value": "maybe"}}, {"paid": {"value": "yes", "why": ""}}],
    ids=str,
)
def test_a_request_with_only_decisions_takes_only_their_options(batch, provider, answer):
    request = {"tasks": [{"type": "decide", "name": "paid", "question": "Paid?"}]}
    provider.script(answer, {"paid": {"value": "yes"}, "more": 1}, {"paid": {"value": "no"}})
    (_, refused), (_, taken) = batch(photos(2), request=request, concurrency=1)
    assert (refused.reason, taken.results) == ("invalid", {"paid": {"value": "no"}})


def test_a_mixed_folder_works_and_a_bad_file_is_its_own_error(batch, provider, tmp_path):
    pages = [Image.new("1", (64, 64), shade) for shade in (0, 1, 0)]
    pages[0].save(scan := io.BytesIO(), "TIFF", save_all=True, append_images=pages[1:])
    files = {
        "a.heic": made("heic"),
        "b.pdf": made("pdf"),
        "c.TXT": "café".encode(),
        "d.tif": scan.getvalue(),
        "cut.png": png()[:-40],
    }
    for name, data in files.items():
        (tmp_path / name).write_bytes(data)
    inputs = [*(tmp_path / name for name in files), str(tmp_path / "gone.png"), TextPart("Paid.")]
    outcomes = dict(batch(inputs))
    kinds = [*[TaskResponse] * 4, MediaRejectedError, FileNotFoundError, TaskResponse]
    assert [type(outcomes[each]) for each in inputs] == kinds
    types = {kind for sent in provider.requests for kind, _ in sent.values("media")}
    assert {"image/jpeg"} <= types <= {"image/jpeg", "image/png"}
    assert [len(sent.media) for sent in provider.requests if "d.tif" in "".join(sent.texts)] == [3]
    assert sum("café" in text for sent in provider.requests for text in sent.texts) == 1


def test_an_invalid_answer_is_asked_for_once_more(batch, provider):
    provider.script("No JSON.", RESULTS, "No JSON.", "Still none.")
    (_, first), (_, second) = batch(photos(2), concurrency=1)
    assert (first.results, first.usage.total_tokens) == (RESULTS, 240)
    assert (type(second), second.text, len(provider.requests)) == (ResponseError, "Still none.", 4)


def test_no_more_than_the_concurrency_is_in_flight_or_taken_from_the_inputs(batch, provider):
    together, taken = threading.Barrier(3), []
    provider.guards.append(lambda _: None if together.wait(30) < 3 else Failure(500))
    outcomes = batch((taken.append(each) or each for each in photos(9)), concurrency=3)
    next(outcomes)
    assert (len(taken), len(provider.requests)) == (3, 3)
    assert len(list(outcomes)) == 8


def test_a_429_fails_no_row_however_often_it_comes(batch, provider):
    provider.script(*[Failure(429, headers=SOON)] * 5)
    ((_, outcome),) = batch(photos(1), max_retries=0)
    assert (outcome.results, len(provider.requests)) == (RESULTS, 6)


def test_a_429_holds_back_the_other_workers(batch, provider):
    times = []
    provider.guards.append(lambda _: times.append(time.monotonic()))
    provider.script(Failure(429, headers={"retry-after": "0.5"}))

    def inputs():
        yield Media(png(0))
        while not times:
            time.sleep(0.01)
        time.sleep(0.3)
        yield from photos(3)

    assert [each.results for _, each in batch(inputs())] == [RESULTS] * 4
    assert min(times[1:]) - times[0] >= 0.5


def test_rpm_spaces_the_requests(batch):
    start = time.monotonic()
    assert len(list(batch(photos(5), rpm=600))) == 5
    assert time.monotonic() - start >= 0.39


@pytest.mark.parametrize("limit", [0.25, 10, 200])
@pytest.mark.parametrize("window", [1, 60])
@pytest.mark.parametrize("says_when", [True, False])
def test_the_pace_settles_near_a_limit_on_a_simulated_clock(monkeypatch, limit, window, says_when):
    window, now = max(window, 1 / limit), 0.0
    monkeypatch.setattr(_pace, "monotonic", lambda: now)
    pace, accepted, refused = _pace.Pace(None), {}, 0
    while now < max(600, 2000 / limit):
        for sleep in pace.wait():
            now += sleep.seconds + 1e-9
        if accepted.setdefault(number := now // window, 0) < limit * window:
            accepted[number] += 1
        else:
            refused += 1
            wait = (number + 1) * window - now if says_when else None
            assert pace.slow_down(RateLimitError("no", retryable=True, retry_after=wait))
    assert sum(accepted.values()) > 0.8 * limit * now
    assert refused < 0.5 * sum(accepted.values())


@pytest.mark.parametrize(
    ("failure", "error"),
    [
        (Failure(401), AuthError),
        (Failure(429, code="insufficient_quota"), RateLimitError),
        (Failure(429, headers={"retry-after": "86400"}), RateLimitError),
        (Failure(400, "Your credit balance is too low to access the API."), ProviderError),
        (Failure(402), ProviderError),
        (Failure(403), AuthError),
        (Failure(404, "No such model."), ProviderError),
    ],
)
def test_what_would_fail_every_row_stops_the_run_at_once(batch, provider, failure, error):
    provider.script(RESULTS, Hang(), failure)
    provider.default = Hang()
    outcomes = batch(itertools.repeat(Media(png())), concurrency=2)
    assert next(outcomes)[1].results == RESULTS
    with pytest.raises(error):
        next(outcomes)
    assert len(provider.requests) == 3
    assert provider.hung_up.wait(30)


@pytest.mark.parametrize(
    "failure",
    [
        Failure(400),
        Failure(500),
        Failure(403, "It requires moderation, and your input was flagged."),
        Failure(429, "Request too large for gpt on tokens per min (TPM)"),
    ],
)
def test_another_failure_is_only_its_rows(batch, provider, failure):
    provider.script(failure)
    (_, first), (_, second) = batch(photos(2), concurrency=1, max_retries=0)
    assert (first.status, second.results) == (failure.status, RESULTS)


def test_a_provider_that_never_answers_stops_the_run(batch, provider):
    provider.default = Drop()
    with pytest.raises(ProviderError):
        list(batch(photos(100), concurrency=1, max_retries=0))
    assert len(provider.requests) == 20


def test_an_unusable_answer_still_shows_that_the_provider_answers(batch, provider):
    # The task is asked a second time before its row fails.
    provider.script(*[Drop()] * 19, "no JSON", "no JSON", *[Drop()] * 19)
    outcomes = [outcome for _, outcome in batch(photos(40), concurrency=1, max_retries=0)]
    assert (type(outcomes[19]), outcomes[39].results) == (ResponseError, RESULTS)


def test_leaving_the_loop_ends_the_requests_also_inside_an_event_loop(batch, provider):
    provider.script(Hang(), RESULTS)

    async def notebook():
        for _, outcome in batch(photos(2)):
            return outcome
        return None

    assert asyncio.run(notebook()).results == RESULTS
    assert provider.hung_up.wait(30)


def test_wrong_arguments_are_refused_by_the_call_itself(batch):
    with pytest.raises(TypeError, match="list of files"):
        batch("photos")
    for options in ({"concurrency": 0}, {"rpm": 0}, {"request": REQUEST | {"model": "openai:other"}}):
        with pytest.raises(ConfigError):
            batch(photos(1), **options)
