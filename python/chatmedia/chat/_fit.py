"""The public `fit`, and what it shares with `convert`: the limits that a model or a client leaves."""

import threading
from dataclasses import replace

from .._common.arguments import BytesLike, StrPath
from .._common.remedies import OMIT, REMOVE, Advice
from ..conversion import _pool
from ..conversion._convert import is_misread, is_taken, single_image
from ..conversion._metadata import without_metadata
from ..conversion._original import Original
from ..conversion._provenance import derived
from ..conversion._spec import Spec
from ..errors import MediaLimitError
from ..media import Media
from ..planning._budget import Budget
from ..planning._planner import Planner
from ..providers._hosts import parse_model
from ..providers._limits import file_violations
from ..providers._profiles import profile_of
from ._clients import AsyncChatClient, ChatClient


def fit(source: Media | StrPath | BytesLike, model_or_client: str | ChatClient | AsyncChatClient) -> Media:
    """Converts and shrinks an image until a model takes it and sees it as a person does.

    An attachment that fits already loses only its private metadata. So does a PDF, a sound or a video.

    A converted image is upright, in sRGB, and has 8 bits a sample. Quality is lowered before pixels are given up, so
    that text stays legible.

    - JPEG, HEIC, AVIF and WebP become JPEG. The others become PNG, or JPEG if that is too large or they are large
      photos.
    - Transparency stays, unless the model takes no PNG or has `plain_images`. The image is then laid on white, or on
      dark grey if it would vanish on white.
    - Deep samples that span under a sixteenth of their range, such as 12 bits stored in 16, are stretched. A fax gets
      square pixels. HDR and wide colour are mapped only by an ICC profile.
    - Of several frames or pages only the first is kept, and a long strip is shrunk, each with a warning if that loses
      something. `convert` gives all pages, and cuts a strip into tiles.

    A client's earlier images are not changed. From Anthropic's 21st image on, an earlier one of over 2000 pixels a
    side therefore needs `overflow` or `remove_media`.

    Args:
        source: A `Media`, a path or bytes. It may also be AVIF, BMP or TIFF.
        model_or_client: A model string, or a client, which adds the caps that its profile and history imply.

    Raises:
        MediaLimitError: The image has over 250 million pixels, or the history leaves it no room. For TIFF and WebP,
            Pillow's `MAX_IMAGE_PIXELS` applies too.
        MediaUnsupportedError: The model takes no images, or not this PDF, sound or video.
    """
    spec, original = (
        replace(spec_for(model_or_client, "fit takes an image"), is_single=True),
        Original.of(source),
    )
    if original.refusal and not original.is_image:
        raise original.refusal
    if (media := original.media) and not original.is_image:
        for violation in file_violations(spec.model_name, spec.profile, media):
            # An upload may still take what is too large to go inline.
            if violation.scope != "inline":
                raise violation.error()
    if media and (not original.is_image or (is_taken(media, spec) and not is_misread(media, spec))):
        return untouched(original, media, spec)
    # An error is better than a thumbnail that the caller mistakes for the image.
    if spec.sees and spec.limits.base64_bytes < (spec.profile.max_request_bytes or 0) // 100:
        cause = f"{original.label}: the conversation leaves it no room in a request to {spec.model_name}"
        raise MediaLimitError(Advice(cause, OMIT, REMOVE))
    with _pool.permit(threading.Event()):
        fitted = single_image(original, spec)
    return derived(Media._of(fitted._checked, original.name and fitted.name), original.lineage())


def untouched(original: Original, media: Media, spec: Spec) -> Media:
    """Returns an attachment that needs no conversion, without its private metadata."""
    stripped = without_metadata(media, spec)
    return media if stripped is media else derived(stripped, original.lineage())


def spec_for(model_or_client: str | ChatClient | AsyncChatClient, usage: str) -> Spec:
    """Returns what one more attachment has to meet. `usage` starts the error for an argument of another type."""
    if isinstance(model_or_client, str):
        spec = Planner().spec(model_or_client, profile_of(*parse_model(model_or_client)))
        budget = Budget.for_attachments(spec.profile)
    elif isinstance(client := model_or_client, ChatClient | AsyncChatClient):
        model, planner = client._model, client._planner
        prompt = model.prompt(client._system, client.history, tools=client._journal.tools or ())
        # These calls send nothing, so they ask no helper.
        spec = replace(planner, helper=None).spec(model.name, model.profile)
        budget = planner.budget_after(model, prompt)
    else:
        raise TypeError(f"{usage}, then a model string or a client, not {type(model_or_client).__name__}")
    return replace(spec, limits=budget.limits()._replace(may_upload=spec.limits.may_upload))
