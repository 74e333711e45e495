"""A row's images. Nothing is fetched, and no path leads out of the data's own folder or archive."""

import base64
import binascii
import hashlib
import io
from collections.abc import Callable
from pathlib import Path
from typing import Any

from PIL import Image, ImageDraw, ImageOps

from webui.data.limits import MAX_IMAGE_BYTES, MAX_IMAGE_PIXELS
from webui.data.records import BadRow
from webui.data.trees import Tree

Keep = Callable[[bytes], str]  # stores an image, and says where
_FORMATS = ("PNG", "JPEG", "WEBP", "GIF", "BMP", "TIFF")


def data_url(raw: bytes) -> str:
    kind = "png" if raw.startswith(b"\x89PNG") else "webp" if raw.startswith(b"RIFF") else "jpeg"
    return f"data:image/{kind};base64,{base64.b64encode(raw).decode()}"


def read_bytes(image: str) -> bytes:
    """Of a data URL, or of a file that `keep_in` stored."""
    if not image.startswith("data:"):
        return Path(image).read_bytes()
    try:
        return base64.b64decode(image.partition(",")[2])
    except (binascii.Error, ValueError) as cause:
        raise BadRow("image_unreadable", cause=str(cause)) from cause


def decode(raw: bytes) -> Image.Image:
    """Upright and on white, as a viewer shows it."""
    try:
        image = Image.open(io.BytesIO(raw), formats=_FORMATS)
        if image.width * image.height > MAX_IMAGE_PIXELS:
            raise Image.DecompressionBombError
        upright = ImageOps.exif_transpose(image).convert("RGBA")
    except Image.DecompressionBombError:
        raise BadRow("image_large", megabytes=MAX_IMAGE_BYTES // 2**20, pixels=MAX_IMAGE_PIXELS // 10**6) from None
    except (OSError, ValueError, SyntaxError) as cause:
        raise BadRow("image_unreadable", cause=str(cause).partition(" <")[0][:100]) from cause
    return Image.alpha_composite(Image.new("RGBA", upright.size, "white"), upright).convert("RGB")


def drawn() -> str:
    """A red disc, for a model whose own pictures are not known."""
    image, file = Image.new("RGB", (224, 224), "white"), io.BytesIO()
    ImageDraw.Draw(image).ellipse((40, 40, 184, 184), "red")
    image.save(file, "PNG")
    return data_url(file.getvalue())


def keep_in(folder: Path) -> Keep:
    def keep(raw: bytes) -> str:
        if not (path := folder / hashlib.sha256(raw).hexdigest()[:32]).exists() or path.stat().st_size != len(raw):
            decode(raw)
            folder.mkdir(exist_ok=True)
            path.write_bytes(raw)
        return str(path)

    return keep


def locate(image: Any, tree: Tree, beside: str, keep: Keep | None) -> str:
    """Its name in the tree or its data URL, or else where `keep` put it."""
    if isinstance(image, dict) and isinstance(raw := image.get("bytes"), bytes):
        return (keep or data_url)(raw)
    path = image.get("url", image.get("path")) if isinstance(image, dict) else image
    if not isinstance(path, str):
        raise BadRow("nested", column="images")
    if path.startswith("data:image/"):
        return keep(read_bytes(path)) if keep else path
    # LLaMA-Factory's paths start at the top of the folder, and most others' beside the file.
    names = [] if "://" in path else list(filter(None, (tree.resolve(beside, path), tree.resolve("", path))))
    if not names:
        raise BadRow("image_outside", path=path[:200])
    if (name := next((each for each in names if tree.size(each) is not None), None)) is None:
        raise BadRow("image_missing", path=path[:200])
    if (tree.size(name) or 0) > MAX_IMAGE_BYTES:
        raise BadRow("image_large", megabytes=MAX_IMAGE_BYTES // 2**20, pixels=MAX_IMAGE_PIXELS // 10**6)
    if keep is None:
        return name
    with tree.open(name) as file:
        return keep(file.read())
