"""The pages and the scheduler, without a model."""

from hypothesis import given
from hypothesis import strategies as st

from webui.generation.pages import Capacity, Pages, PageTable
from webui.generation.request import Request
from webui.generation.scheduler import Scheduler


@given(
    st.lists(
        st.tuples(
            st.sampled_from("ab"), st.lists(st.integers(0, 1), max_size=6), st.integers(1, 20), st.integers(1, 40)
        ),
        min_size=1,
        max_size=8,
    ),
    st.sampled_from([Capacity(9, 9), Capacity(12, 2), Capacity(60, 60), Capacity(12, 12, states=2)]),
    st.sampled_from([5, 96]),
    st.randoms(use_true_random=False),
)
def test_every_request_ends_and_reads_only_what_its_own_tokens_wrote(asked, capacity, step_tokens, chance):
    """Each slot of this cache holds the model and all the tokens that its keys and values would depend on."""
    waiting = []
    for model, pieces, tail, reply_tokens in asked:
        prompt = [token for token in pieces for _ in range(12)] + [2] * tail
        waiting += [PageTable(Request(prompt, reply_tokens, (), model)) for _ in range(chance.choice([1, 3]))]
    scheduler = Scheduler(step_tokens)
    pages = Pages(capacity)
    slots = {}
    states = {}
    running = []

    def slot_and_content(table, position):
        [slot] = table.slots(position, position + 1)
        return slot, (table.request.model, table.request.tokens(0, position + 1))

    for _ in range(5000):
        while waiting and (not running or chance.random() < 0.4):
            running.append(waiting.pop())
        if not running:
            return
        chunks = scheduler.next_step(running, pages)
        computed = [chunk for chunk in chunks if chunk.twin is None]
        assert computed and sum(chunk.size for chunk in computed) <= step_tokens and pages.count <= capacity.pages
        before_copies = dict(slots)
        for table, start, _, _, copied in computed:
            slots.update(zip(table.slots(start - len(copied), start), map(before_copies.get, copied), strict=True))
        for table, start, end, *_ in computed:
            slots.update(slot_and_content(table, position) for position in range(start, end))
        for table, start, end, twin, _ in sorted(chunks, key=lambda chunk: chunk.twin is not None):
            if twin:
                slots.update(zip(table.slots(start, end), map(slots.get, twin.slots(start, end)), strict=True))
                pages.note_cached(table, end)
            assert dict(slot_and_content(table, position) for position in range(end)).items() <= slots.items()
            if capacity.states:
                assert twin or start == 0 or states[table.state] == (table, start)
                states[table.state] = table, end
        for table, _, end, *_ in chunks:
            request = table.request
            if end == request.length:
                request.reply.append(chance.randrange(2))
            if len(request.reply) == request.max_tokens:
                pages.release(table)
                running.remove(table)
        scheduler.note_step(chance.choice([0.01, 1]))
    raise AssertionError("Some request never ended.")


def test_a_prefix_that_ends_within_a_page_is_computed_once():
    scheduler = Scheduler(96)
    pages = Pages(Capacity(9, 9))
    sizes = []
    for question in ([1] * 10, [2] * 10, [2] * 3):
        table = PageTable(Request([0] * 24 + question, 1, ()))
        sizes += [chunk.size for chunk in scheduler.next_step([table], pages)]
        pages.release(table)
    assert sizes == [34, 10, 1]
