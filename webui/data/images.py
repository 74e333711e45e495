"""A row's images. Nothing is fetched, and no path leads out of the data's own folder or archive."""

import base64
import binascii
import hashlib
import io
from collections.abc import Callable
from pathlib import Path
from typing import Any

from PIL import Image, ImageDraw, ImageOps

from webui.data.limits import MAX_IMAGE_BYTES, MAX_IMAGE_PIXELS, MEGABYTE
from webui.data.records import BadRow
from webui.data.sources.trees import FileTree

StoreImage = Callable[[bytes], str]  # stores an image, and returns where
_FORMATS = ("PNG", "JPEG", "WEBP", "GIF", "BMP", "TIFF")
_SUBTYPES = {b"\x89PNG": "png", b"RIFF": "webp", b"GIF8": "gif", b"BM": "bmp", b"II": "tiff", b"MM": "tiff"}
_QUOTED_PATH_CHARACTERS = 200


def data_url(raw: bytes) -> str:
    subtype = next((name for start, name in _SUBTYPES.items() if raw.startswith(start)), "jpeg")
    return f"data:image/{subtype};base64,{base64.b64encode(raw).decode()}"


def read_bytes(image: str) -> bytes:
    """Returns the bytes of a data URL, or of a file that `store_in` stored."""
    if not image.startswith("data:"):
        return Path(image).read_bytes()
    _, _, encoded = image.partition(",")
    try:
        return base64.b64decode(encoded)
    except (binascii.Error, ValueError) as cause:
        raise BadRow("image_unreadable", cause=str(cause)) from cause


def _too_large() -> BadRow:
    return BadRow("image_large", megabytes=MAX_IMAGE_BYTES // MEGABYTE, pixels=MAX_IMAGE_PIXELS // 10**6)


def decode(raw: bytes) -> Image.Image:
    """Returns the image upright and on a white background, as a viewer shows it."""
    try:
        image = Image.open(io.BytesIO(raw), formats=_FORMATS)
        if image.width * image.height > MAX_IMAGE_PIXELS:
            raise _too_large()
        upright = ImageOps.exif_transpose(image).convert("RGBA")
    except Image.DecompressionBombError:
        raise _too_large() from None
    except (OSError, ValueError, SyntaxError) as cause:
        message, _, _ = str(cause).partition(" <")  # Pillow goes on to print the BytesIO object
        raise BadRow("image_unreadable", cause=message[:100]) from cause
    background = Image.new("RGBA", upright.size, "white")
    return Image.alpha_composite(background, upright).convert("RGB")


def sample_image() -> str:
    """Returns the data URL of a red disc, with which to test a model whose training images are not known."""
    image = Image.new("RGB", (224, 224), "white")
    ImageDraw.Draw(image).ellipse((40, 40, 184, 184), "red")
    file = io.BytesIO()
    image.save(file, "PNG")
    return data_url(file.getvalue())


def store_in(folder: Path) -> StoreImage:
    """Returns a function that stores an image in the folder, named by its hash."""

    def keep(raw: bytes) -> str:
        path = folder / hashlib.sha256(raw).hexdigest()[:32]
        is_stored = path.exists() and path.stat().st_size == len(raw)
        if not is_stored:
            decode(raw)  # raises if the image is unusable
            folder.mkdir(exist_ok=True)
            path.write_bytes(raw)
        return str(path)

    return keep


def locate(image: Any, tree: FileTree, beside: str, keep: StoreImage | None) -> str:
    """Finds an image that a row of the file `beside` gives as bytes, as a data URL or as a path.

    Returns where `keep` stored it. Without `keep`, returns its data URL or its name in the tree.
    """
    path = image
    if isinstance(image, dict):
        raw = image.get("bytes")
        if isinstance(raw, bytes):
            return keep(raw) if keep else data_url(raw)
        path = image.get("url", image.get("path"))
    if not isinstance(path, str):
        raise BadRow("nested", column="images")
    if path.startswith("data:image/"):
        return keep(read_bytes(path)) if keep else path
    name = _name_in_tree(path, tree, beside)
    if keep is None:
        return name
    with tree.open(name) as file:
        return keep(file.read())


def _name_in_tree(path: str, tree: FileTree, beside: str) -> str:
    names = []
    if "://" not in path:
        # LLaMA-Factory's paths start at the top of the folder, and most others' beside the file.
        candidates = (tree.resolve(beside, path), tree.resolve("", path))
        names = [name for name in candidates if name]
    if not names:
        raise BadRow("image_outside", path=path[:_QUOTED_PATH_CHARACTERS])
    for name in names:
        size = tree.size(name)
        if size is None:
            continue
        if size > MAX_IMAGE_BYTES:
            raise _too_large()
        return name
    raise BadRow("image_missing", path=path[:_QUOTED_PATH_CHARACTERS])


def as_data_url(image: str) -> str:
    return data_url(read_bytes(image))
