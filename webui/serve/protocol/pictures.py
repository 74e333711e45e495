"""A request's images. An engine sees data URLs only, so that no request makes it read a file or call a host."""

import asyncio
from collections.abc import Collection
from urllib.parse import urlsplit

import httpx

from webui.core.fields import is_url
from webui.data import images
from webui.data.limits import MAX_IMAGE_BYTES, MAX_IMAGE_PIXELS
from webui.data.records import BadRow
from webui.serve.protocol.errors import ApiError
from webui.serve.protocol.requests import Prompt

_MAX_IMAGES = 32
_FETCH_SECONDS = 20


async def inline_images(prompt: Prompt, takes_images: bool, hosts: Collection[str]) -> None:
    """Replaces the URL of each of the prompt's images by a data URL that is known to decode."""
    prompt_images = [image for message in prompt.messages for image in message.images]
    if prompt_images and not takes_images:
        raise _refusal("This model takes text only.", "unsupported_parameter")
    if len(prompt_images) > _MAX_IMAGES:
        raise _refusal(f"A request may have {_MAX_IMAGES} images.")

    for number, image in enumerate(prompt_images, 1):
        try:
            raw = await _read(image["url"], hosts)
            await asyncio.to_thread(images.decode, raw)
        except BadRow as bad:
            cause = bad.params.get("cause", f"it has over {MAX_IMAGE_PIXELS // 10**6} million pixels")
            raise _refusal(f"Image {number} can't be read: {cause}.") from None
        image["url"] = images.data_url(raw)


def _refusal(message: str, code: str = "invalid_image") -> ApiError:
    return ApiError(400, message, code, "messages")


async def _read(url: str, hosts: Collection[str]) -> bytes:
    if url.startswith("data:"):
        return images.read_bytes(url)
    try:
        if not _is_allowed(url, hosts):
            raise _refusal("Send the image as a data URL. This deployment fetches only from its --image-hosts.")
        return await _download(url)
    except (httpx.HTTPError, httpx.InvalidURL, ValueError, TimeoutError) as cause:
        raise _refusal(f"The image could not be fetched: {type(cause).__name__}.") from cause


def _is_allowed(url: str, hosts: Collection[str]) -> bool:
    if not is_url(url):
        return False
    host = httpx.URL(url).host
    is_unambiguous = host == urlsplit(url).hostname
    return is_unambiguous and host in hosts


async def _download(url: str) -> bytes:
    """Downloads an image without following a redirect, which could lead anywhere."""
    raw = bytearray()
    async with (
        asyncio.timeout(_FETCH_SECONDS),
        httpx.AsyncClient() as client,
        client.stream("GET", url, headers={"accept-encoding": "identity"}) as response,
    ):
        response.raise_for_status()
        async for piece in response.aiter_raw():
            raw += piece
            if len(raw) > MAX_IMAGE_BYTES:
                raise _refusal(f"The image is larger than {MAX_IMAGE_BYTES // 2**20} MB.")
    return bytes(raw)
