"""Which pages of the KV cache hold which tokens. Requests that begin alike share pages, also one after the other.

This is bookkeeping only. `paged_attention.py` holds the keys and values.
"""

import math
from collections.abc import Hashable
from dataclasses import dataclass, field
from itertools import count

from webui.serve.engines.builtin.generation import Generation

PAGE_TOKENS = 16  # a prefix is shared in whole pages

# What came before a full page, and its tokens. Before the first page stands the model's name.
_Content = tuple[Hashable, tuple[int, ...]]


@dataclass(eq=False)
class Page:
    index: int
    users: int = 1
    content: _Content | None = None  # known once it is full
    serial: int | None = None  # stands for that content. Unlike the index, it is never used again.


@dataclass(eq=False)
class Request:
    """A reply in the batch."""

    generation: Generation
    pages: list[Page] = field(default_factory=list)
    cached: int = 0  # how many of its tokens have their keys and values in those pages

    @property
    def length(self) -> int:
        return len(self.generation.prompt) + len(self.generation.reply)

    def tokens(self, start: int, end: int) -> list[int]:
        prompt = self.generation.prompt
        return prompt[start:end] + self.generation.reply[max(0, start - len(prompt)) : max(0, end - len(prompt))]

    def content_of(self, page_number: int) -> _Content:
        before = self.pages[page_number - 1].serial if page_number else self.generation.model
        start = page_number * PAGE_TOKENS
        return before, tuple(self.tokens(start, start + PAGE_TOKENS))


class Pages:
    def __init__(self) -> None:
        self.count = 0  # of the pages that exist
        self._blank: list[int] = []
        self._by_content: dict[_Content, Page] = {}
        self._unused: dict[Page, None] = {}  # full pages that no request holds, the least recently used first
        self._serials = count()

    def reuse(self, request: Request) -> None:
        """Skips the request's tokens that are cached already. Its last one must still run, as it gives the logits."""
        for number in range(request.cached // PAGE_TOKENS, (request.length - 1) // PAGE_TOKENS):
            known = self._by_content.get(request.content_of(number))
            if known is None:
                return
            self._release_from(request, number)
            request.pages.append(self._held(known))
            request.cached = (number + 1) * PAGE_TOKENS

    def reserve(self, request: Request, tokens: int, max_tokens: int) -> bool:
        """Gives the request pages for its first `tokens`. Returns False if a cache of `max_tokens` has too few."""
        while len(request.pages) < math.ceil(tokens / PAGE_TOKENS):
            index = self._free_index(max_tokens)
            if index is None:
                return False
            request.pages.append(Page(index))
        return True

    def note_cached(self, request: Request, tokens: int) -> None:
        """Notes that the request's first `tokens` are now cached, and offers its full pages to other requests."""
        for number in range(request.cached // PAGE_TOKENS, tokens // PAGE_TOKENS):
            page = request.pages[number]
            content = request.content_of(number)
            if known := self._by_content.get(content):  # another request has computed the same meanwhile
                request.pages[number] = self._held(known)
                self._release(page)
            else:
                page.content = content
                page.serial = next(self._serials)
                self._by_content[content] = page
        request.cached = tokens

    def release(self, request: Request) -> None:
        self._release_from(request, 0)
        request.cached = 0

    def _release_from(self, request: Request, first: int) -> None:
        while len(request.pages) > first:  # from the end, so that a prefix outlasts what follows it
            self._release(request.pages.pop())

    def _held(self, page: Page) -> Page:
        page.users += 1
        self._unused.pop(page, None)
        return page

    def _release(self, page: Page) -> None:
        page.users -= 1
        if page.users:
            return
        if page.content:
            self._unused[page] = None
        else:
            self._blank.append(page.index)

    def _free_index(self, max_tokens: int) -> int | None:
        if self._blank:
            return self._blank.pop()
        if self.count < max_tokens // PAGE_TOKENS:
            self.count += 1
            return self.count - 1
        if not self._unused:
            return None
        oldest = next(iter(self._unused))
        assert oldest.content
        del self._unused[oldest]
        del self._by_content[oldest.content]
        return oldest.index
