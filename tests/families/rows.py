"""Rows that a tiny random model can learn: answers with reasoning, and a tool call with its result."""

import json

SYSTEM = {"role": "system", "content": "Help."}
REASONING, ANSWER, AFTER_CALL = "It is about a parcel.", "Team: post", "It is cold."
_CITY = {"type": "object", "properties": {"city": {"type": "string", "description": "Where"}}, "required": ["city"]}
TOOLS = [{"type": "function", "function": {"name": "weather", "description": "Look up", "parameters": _CITY}}]
CALL = {"id": "call12345", "type": "function", "function": {"name": "weather", "arguments": '{"city": "Oslo"}'}}


def about_parcel(number):
    return [SYSTEM, {"role": "user", "content": f"Order {number}: where is my parcel?"}]


def about_weather(number):
    return [SYSTEM, {"role": "user", "content": f"Day {number}: how is the weather in Oslo?"}]


def result_of(call):
    return {"role": "tool", "tool_call_id": call["id"], "content": "minus nine"}


_ANSWERED = {"role": "assistant", "content": ANSWER, "reasoning_content": REASONING}
_CALLED = [{"role": "assistant", "content": "", "tool_calls": [CALL]}, result_of(CALL)]
PLAIN_ROWS = [{"messages": [*about_parcel(number), _ANSWERED]} for number in range(100, 124)]
TOOL_ROWS = [
    {"messages": [*about_weather(number), *_CALLED, {"role": "assistant", "content": AFTER_CALL}], "tools": TOOLS}
    for number in range(100, 124)
]
ROWS = PLAIN_ROWS + TOOL_ROWS


def write(path, rows):
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return str(path)
