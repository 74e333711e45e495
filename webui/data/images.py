"""Where a row's images are. Nothing is fetched, and no path leads out of the data's own folder or archive."""

import base64
from typing import Any

from webui.data.records import BadRow
from webui.data.trees import Tree


def locate(image: Any, tree: Tree, beside: str) -> str:
    """Its name in the tree, or a data URL."""
    if isinstance(image, dict) and isinstance(raw := image.get("bytes"), bytes):
        kind = "png" if raw.startswith(b"\x89PNG") else "webp" if raw.startswith(b"RIFF") else "jpeg"
        return f"data:image/{kind};base64,{base64.b64encode(raw).decode()}"
    path = image.get("url", image.get("path")) if isinstance(image, dict) else image
    if not isinstance(path, str):
        raise BadRow("nested", column="images")
    if path.startswith("data:image/"):
        return path
    # LLaMA-Factory's paths start at the top of the folder, and most others' beside the file.
    names = [] if "://" in path else list(filter(None, (tree.resolve(beside, path), tree.resolve("", path))))
    if not names:
        raise BadRow("image_outside", path=path[:200])
    if (name := next((each for each in names if tree.size(each) is not None), None)) is None:
        raise BadRow("image_missing", path=path[:200])
    return name
