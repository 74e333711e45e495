"""A request's images. An engine sees data URLs only, so that no request makes it read a file or call a host."""

import asyncio
from collections.abc import Collection
from urllib.parse import urlsplit

import httpx

from webui.core.fields import is_url
from webui.data import images
from webui.data.limits import MAX_IMAGE_BYTES, MAX_IMAGE_PIXELS
from webui.data.records import BadRow
from webui.serve.errors import ApiError
from webui.serve.requests import Prompt

_MOST_IMAGES, _FETCH_SECONDS = 32, 20


def _refusal(message: str, code: str = "invalid_image") -> ApiError:
    return ApiError(400, message, code, "messages")


async def _fetch(url: str, hosts: Collection[str]) -> bytes:
    """A redirect is not followed: it could lead anywhere."""
    raw = bytearray()
    try:
        if not is_url(url) or (httpx.URL(url).host != urlsplit(url).hostname) or httpx.URL(url).host not in hosts:
            raise _refusal("Send the image as a data URL. This deployment fetches only from its --image-hosts.")
        async with (
            asyncio.timeout(_FETCH_SECONDS),
            httpx.AsyncClient() as client,
            client.stream("GET", url, headers={"accept-encoding": "identity"}) as response,
        ):
            async for piece in response.raise_for_status().aiter_raw():
                raw += piece
                if len(raw) > MAX_IMAGE_BYTES:
                    raise _refusal(f"The image is larger than {MAX_IMAGE_BYTES // 2**20} MB.")
    except (httpx.HTTPError, httpx.InvalidURL, ValueError, TimeoutError) as cause:
        raise _refusal(f"The image could not be fetched: {type(cause).__name__}.") from cause
    return bytes(raw)


async def settle_images(prompt: Prompt, takes_images: bool, hosts: Collection[str]) -> None:
    """Each becomes a data URL that is known to decode."""
    found = [image for message in prompt.messages for image in message.images]
    if found and not takes_images:
        raise _refusal("This model takes text only.", "unsupported_parameter")
    if len(found) > _MOST_IMAGES:
        raise _refusal(f"A request may have {_MOST_IMAGES} images.")
    for number, image in enumerate(found, 1):
        try:
            raw = (
                images.read_bytes(image["url"])
                if image["url"].startswith("data:")
                else await _fetch(image["url"], hosts)
            )
            await asyncio.to_thread(images.decode, raw)
        except BadRow as bad:
            cause = bad.params.get("cause", f"it has over {MAX_IMAGE_PIXELS // 10**6} million pixels")
            raise _refusal(f"Image {number} can't be read: {cause}.") from None
        image["url"] = images.data_url(raw)
