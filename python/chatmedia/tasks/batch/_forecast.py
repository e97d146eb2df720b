"""What a batch would do with a file, found without sending anything."""

import json
from pathlib import Path

from ..._common.failures import describe
from ...chat._effects import result_of
from ...errors import MediaRejectedError, MediaUnsupportedError
from ...messages import TextPart
from ...providers._token_formulas import media_tokens, text_tokens
from ._reports import FileEstimate
from ._runner import Runner


def forecast(runner: Runner, source: Path) -> FileEstimate:
    try:
        loaded = runner.load(source)
        plan = result_of(runner.tasks.new_turn(*loaded.parts).plan())
    except (MediaRejectedError, MediaUnsupportedError, OSError) as error:
        return FileEstimate(file=source, refusal=describe(error))
    prompt = plan.draft.prompt
    texts = [prompt.system or "", json.dumps(prompt.schema) if prompt.schema else ""]
    texts += (part.text for each in prompt.messages for part in each.parts if isinstance(part, TextPart))
    sent = [
        (media.kind, media_tokens(prompt.model, media)) for each in prompt.messages for media in each.media
    ]
    shared = set(map(id, runner.media.values()))
    own = [each for each in plan.placements if id(each.media) not in shared and each.delivery != "omit"]
    is_converted = loaded.is_converted or any(each.conversion and each.conversion.key for each in own)
    types = [media.mime_type for each in own for media in each.files]
    return FileEstimate(
        file=source,
        conversion=_in_words(types) if is_converted else None,
        tokens=sum(map(text_tokens, texts)) + sum(each.tokens for _, each in sent if each),
        audio_tokens=sum(each.tokens for kind, each in sent if each and kind == "audio"),
        guessed=frozenset(kind for kind, each in sent if each and each.is_guess),
        without_formula=frozenset(kind for kind, each in sent if each is None),
    )


def _in_words(types: list[str]) -> str:
    return ", ".join(f"{types.count(each)} {each}" for each in dict.fromkeys(types)) or "text"
