"""Which pages of the KV cache hold which tokens. Requests that begin alike share pages, also one after the other.

This is bookkeeping only. `kv_cache.py` holds the keys and values.
"""

import math
from collections.abc import Hashable
from dataclasses import dataclass, field
from itertools import count

from webui.data.tokenize.chat_format import common_prefix
from webui.generation.request import Request

PAGE_TOKENS = 16  # a prefix is shared in whole pages, and its remainder is copied

# What came before a full page, and its tokens. Before the first page stands the model's name.
_Content = tuple[Hashable, tuple[int, ...]]


@dataclass(frozen=True)
class Capacity:
    pages: int
    idle_pages: int  # the cache grows beyond this only for running requests, and never to keep an unused prefix
    states: int = 0  # of a hybrid's recurrent layers: one for each running request

    @property
    def tokens(self) -> int:
        return self.pages * PAGE_TOKENS


def pages_for(tokens: int) -> int:
    return math.ceil(tokens / PAGE_TOKENS)


@dataclass(eq=False)
class Page:
    index: int
    users: int = 1
    content: _Content | None = None  # known once it is full
    serial: int | None = None  # stands for that content. Unlike the index, it is never used again.


@dataclass(eq=False)
class PageTable:
    """What one request holds of the cache."""

    request: Request
    pages: list[Page] = field(default_factory=list)
    cached: int = 0  # how many of its tokens have their keys and values in those pages
    state: int | None = None  # the index of its recurrent state

    def slots(self, start: int, end: int) -> list[int]:
        """Returns where in the cache these of its tokens are."""
        positions = (divmod(position, PAGE_TOKENS) for position in range(start, end))
        return [self.pages[number].index * PAGE_TOKENS + offset for number, offset in positions]

    def content_of(self, page_number: int) -> _Content:
        before = self.pages[page_number - 1].serial if page_number else self.request.model
        start = page_number * PAGE_TOKENS
        return before, tuple(self.request.tokens(start, start + PAGE_TOKENS))


class Pages:
    def __init__(self, capacity: Capacity) -> None:
        self.capacity = capacity
        self.count = 0  # of the pages that have been used
        self._blank: list[int] = []
        self._by_content: dict[_Content, Page] = {}
        self._unused: dict[Page, None] = {}  # full pages that no request holds, the least recently used first
        self._newly_full: list[Page] = []  # in the step that is being planned or run
        self._latest_after: dict[Hashable, Page] = {}  # a page that has been computed, by what came before it
        self._serials = count()
        self._free_states = list(reversed(range(capacity.states)))

    def reuse(self, table: PageTable) -> None:
        """Skips the request's tokens that are cached already. Its last one must still run, as it gives the logits."""
        for number in range(table.cached // PAGE_TOKENS, (table.request.length - 1) // PAGE_TOKENS):
            known = self._by_content.get(table.content_of(number))
            if known is None:
                return
            self._release_from(table, number)
            known.users += 1
            self._unused.pop(known, None)
            table.pages.append(known)
            table.cached = (number + 1) * PAGE_TOKENS

    def begin_step(self) -> None:
        self._latest_after |= {page.content[0]: page for page in self._newly_full if page.content}
        self._newly_full.clear()

    def slots_to_copy(self, table: PageTable) -> list[int]:
        """Returns where an earlier step has left the request's next tokens, in a page that then goes on otherwise.

        A system prompt seldom ends with a page, and what is left of it may be as long as a short question.
        """
        number, offset = divmod(table.cached, PAGE_TOKENS)
        if offset:
            return []
        before, tokens = table.content_of(number)
        page = self._latest_after.get(before)
        if page is None or page.content is None:
            return []
        alike = min(len(common_prefix(list(tokens), list(page.content[1]))), table.request.length - 1 - table.cached)
        return [page.index * PAGE_TOKENS + offset for offset in range(alike)]

    def reserve(self, table: PageTable, tokens: int) -> bool:
        """Gives the request what its first `tokens` need. Returns False if too little is free."""
        if self.capacity.states and table.state is None:
            if not self._free_states:
                return False
            table.state = self._free_states.pop()
        while len(table.pages) < pages_for(tokens):
            index = self._free_index()
            if index is None:
                return False
            table.pages.append(Page(index))
        return True

    def note_cached(self, table: PageTable, tokens: int) -> None:
        """Notes that the request's first `tokens` are cached, and offers its full pages to other requests.

        A hybrid's pages are not offered, as a request that took them would lack the recurrent state at their end.
        """
        newly_full = () if self.capacity.states else range(table.cached // PAGE_TOKENS, tokens // PAGE_TOKENS)
        for number in newly_full:
            page = table.pages[number]
            content = table.content_of(number)
            if twin := self._by_content.get(content):
                page.serial = twin.serial
            else:
                page.content = content
                page.serial = next(self._serials)
                self._by_content[content] = page
                self._newly_full.append(page)
        table.cached = tokens

    def release(self, table: PageTable) -> None:
        self._release_from(table, 0)
        table.cached = 0
        if table.state is not None:
            self._free_states.append(table.state)
            table.state = None

    def _release_from(self, table: PageTable, first: int) -> None:
        while len(table.pages) > first:  # from the end, so that a prefix outlasts what follows it
            page = table.pages.pop()
            page.users -= 1
            if page.users:
                continue
            if page.content:
                self._unused[page] = None
            else:
                self._blank.append(page.index)

    def _free_index(self) -> int | None:
        if self._blank:
            return self._blank.pop()
        if self.count < (self.capacity.idle_pages if self._unused else self.capacity.pages):
            self.count += 1
            return self.count - 1
        if not self._unused:
            return None
        oldest = next(iter(self._unused))
        assert oldest.content
        del self._unused[oldest]
        del self._by_content[oldest.content]
        before, _ = oldest.content
        if self._latest_after.get(before) is oldest:
            del self._latest_after[before]
        oldest.content = None
        return oldest.index
