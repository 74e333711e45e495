"""The latest output items. Some clients, such as Vercel's AI SDK, send an earlier reply back only by its id."""

import json
from collections.abc import MutableMapping
from typing import Any

from cachetools import TTLCache

from webui.serve.protocol.errors import ApiError
from webui.serve.protocol.requests import Json

_MAX_CHARACTERS = 2**26
_MAX_AGE_SECONDS = 24 * 3600


class RecentItems:
    """They are held in memory alone. An id is random, so only the client that got an item can name it."""

    def __init__(self) -> None:
        self._items: MutableMapping[str, Any] = TTLCache(_MAX_CHARACTERS, _MAX_AGE_SECONDS, getsizeof=len)

    def add(self, item: Json) -> None:
        self._items[item["id"]] = json.dumps(item, ensure_ascii=False)

    def resolved(self, items: list[Json], max_characters: int) -> list[Json]:
        """Returns the input with each reference replaced by its item."""
        whole_items = []
        characters = 0
        for place, item in enumerate(items):
            if item.get("type") != "item_reference":
                whole_items.append(item)
                continue
            kept = self._items.get(str(item.get("id")))
            if kept is None:
                message = (
                    "This item_reference names no recent item. Send the item itself, as clients do with store=false."
                )
                raise ApiError(400, message, "item_not_found", f"input[{place}]")
            characters += len(kept)
            if characters > max_characters:
                raise ApiError(413, "The items that the input refers to are too long.", param="input")
            whole_items.append(json.loads(kept))
        return whole_items
