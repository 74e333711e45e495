"""Takes a family from a file to an endpoint, and says how each step went.

`python -m tests.families.table` writes the table in docs/reference/models.md from that. The tests hold the table to it.
"""

import json
import re
import tempfile
from pathlib import Path

import openai

from tests.families import rows
from tests.families.build import build
from tests.families.published import FAMILIES
from tests.support import managed, pipeline, tiny_training

PAGE = Path(__file__).parents[2] / "docs/reference/models.md"
HEADINGS = ("Family", "Train", "Merge", "Deploy", "Reasoning", "Tool call")


class Asker:
    """Each question is asked twice, plain and streamed, and the replies must agree."""

    def __init__(self, job):
        self._client = openai.OpenAI(base_url=job.result.url, api_key="unused", max_retries=0)
        self._settings = {"model": job.result.model, "max_tokens": 80, "temperature": 0}

    def __call__(self, messages, **more):
        choice = self._client.chat.completions.create(messages=messages, **self._settings, **more).choices[0]
        chunks = self._client.chat.completions.create(messages=messages, stream=True, **self._settings, **more)
        deltas = [chunk.choices[0].delta for chunk in chunks if chunk.choices]
        message = choice.message
        for part in ("content", "reasoning_content"):
            streamed = "".join(getattr(delta, part, None) or "" for delta in deltas)
            assert streamed.strip() == (getattr(message, part, None) or "").strip(), (deltas, message)
        names = [call.function.name for delta in deltas for call in delta.tool_calls or () if call.function.name]
        assert names == [call.function.name for call in message.tool_calls or ()], (deltas, message)
        assert choice.finish_reason == ("tool_calls" if message.tool_calls else "stop"), choice
        return message


def reasoning_cell(family, ask):
    message = ask(rows.about_parcel(110))
    assert message.content.strip() == rows.ANSWER, message
    reasoning = getattr(message, "reasoning_content", "").strip()
    assert reasoning == ("" if family.no_reasoning else rows.REASONING), message
    return f"no: {family.no_reasoning}" if family.no_reasoning else "pass"


def tool_cell(family, ask):
    question = rows.about_weather(110)
    try:
        message = ask(question, tools=rows.TOOLS)
    except openai.BadRequestError as refusal:
        assert family.no_tools and "no place for tools" in refusal.message, refusal
        return f"refused: {family.no_tools}"
    assert len(message.tool_calls or ()) == 1 and not message.content, message
    call = message.tool_calls[0].model_dump()
    assert (call["function"]["name"], json.loads(call["function"]["arguments"])) == ("weather", {"city": "Oslo"})
    history = [*question, {"role": "assistant", "content": None, "tool_calls": [call]}, rows.result_of(call)]
    assert ask(history, tools=rows.TOOLS).content.strip() == rows.AFTER_CALL
    return "pass"


def training(family, folder, **settings):
    data = rows.write(folder / "rows.jsonl", rows.PLAIN_ROWS if family.no_tools else rows.ROWS)
    base = build(family, folder / "base")
    return tiny_training(base, "a", data=data, **{"batch_size": 4, "max_steps": 80, "eval_steps": 80} | settings)


def walk(family, manager, folder):
    """The family's row of the table."""
    jobs = pipeline(manager, training(family, folder, deploy=True))
    assert [job.state.verdict for job in jobs] == ["pass"] * 3, [job.log_tail(2500) for job in jobs]
    trained, merged, deployed = jobs
    told = {each.key for each in trained.state.problems}
    assert ("prompt_mismatch.reasoning" in told) == bool(family.no_reasoning), told
    assert not any(key.startswith(("bad_row", "experts_untrained", "slow_path.logits")) for key in told), told
    ask = Asker(deployed)
    cells = [
        family.name,
        "pass, padded" if trained.state.resolved["padded_batches"] else "pass",
        "pass" if merged.state.report.tensors else "pass, by behaviour alone",
        "pass, padded" if any(each.code == "slow_path" for each in deployed.state.problems) else "pass",
        reasoning_cell(family, ask),
        tool_cell(family, ask),
    ]
    return line_of(cells)


def line_of(cells):
    return f"| {' | '.join(cells)} |"


if __name__ == "__main__":
    lines = [line_of(HEADINGS), line_of(["---"] * len(HEADINGS))]
    for family in FAMILIES.values():
        with tempfile.TemporaryDirectory() as folder, managed(Path(folder, "workspace")) as manager:
            lines.append(walk(family, manager, Path(folder)))
            print(lines[-1], flush=True)
    table = re.compile(rf"^{re.escape(lines[0])}\n(\|.*\n)*", re.M)
    PAGE.write_text(table.sub("\n".join(lines) + "\n", PAGE.read_text()))
