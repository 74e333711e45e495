"""A row in each layout, written for these tests, with the conversation that it holds."""

import json

SCHEMA = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}
FUNCTION = {"name": "weather", "description": "Look up", "parameters": SCHEMA}
TOOLS = [{"type": "function", "function": FUNCTION}]
OSLO = {"name": "weather", "arguments": {"city": "Oslo"}}
ROME = {"name": "weather", "arguments": {"city": "Rome"}}


def said(role, content, **more):
    return {"role": role, "content": content, **more}


def calls(*functions):
    return [{"type": "function", "function": function} for function in functions]


def as_json_arguments(function):
    return function | {"arguments": json.dumps(function["arguments"])}


# Each of these is this one conversation: a system prompt, two calls at once beside some text, two results, an answer.
TOOL_CHAT = [
    said("system", "Be brief."),
    said("user", "Warm?"),
    said("assistant", "I will look.", tool_calls=calls(OSLO, ROME)),
    said("tool", "minus nine"),
    said("tool", "twenty"),
    said("assistant", "In Rome."),
]
TOOL_ROWS = {
    "openai": {
        "messages": [
            *TOOL_CHAT[:2],
            said("assistant", "I will look.", tool_calls=calls(as_json_arguments(OSLO), as_json_arguments(ROME))),
            *TOOL_CHAT[3:],
        ],
        "tools": TOOLS,
    },
    "openai_functions": {
        "messages": [
            *TOOL_CHAT[:2],
            said("assistant", "I will look.", function_call=as_json_arguments(OSLO)),
            said("assistant", None, function_call=as_json_arguments(ROME)),
            said("function", "minus nine", name="weather"),
            said("function", "twenty", name="weather"),
            TOOL_CHAT[-1],
        ],
        "functions": [FUNCTION],
    },
    "anthropic": {
        "system": [{"type": "text", "text": "Be brief."}],
        "tools": [{"name": "weather", "description": "Look up", "input_schema": SCHEMA}],
        "messages": [
            said("user", [{"type": "text", "text": "Warm?"}]),
            said(
                "assistant",
                [
                    {"type": "tool_use", "id": "t1", "name": "weather", "input": {"city": "Oslo"}},
                    {"type": "text", "text": "I will look."},
                    {"type": "tool_use", "id": "t2", "name": "weather", "input": {"city": "Rome"}},
                ],
            ),
            said(
                "user",
                [
                    {"type": "tool_result", "tool_use_id": "t1", "content": "minus nine"},
                    {"type": "tool_result", "tool_use_id": "t2", "content": [{"type": "text", "text": "twenty"}]},
                ],
            ),
            said("assistant", "In Rome."),
        ],
    },
    "bedrock": {
        "system": [{"text": "Be brief."}],
        "toolConfig": {
            "tools": [{"toolSpec": {"name": "weather", "description": "Look up", "inputSchema": {"json": SCHEMA}}}]
        },
        "messages": [
            said("user", [{"text": "Warm?"}]),
            said(
                "assistant",
                [
                    {"text": "I will look."},
                    {"toolUse": {"toolUseId": "t1", "name": "weather", "input": {"city": "Oslo"}}},
                    {"toolUse": {"toolUseId": "t2", "name": "weather", "input": {"city": "Rome"}}},
                ],
            ),
            said(
                "user",
                [
                    {"toolResult": {"toolUseId": "t1", "content": [{"text": "minus nine"}], "status": "success"}},
                    {"toolResult": {"toolUseId": "t2", "content": [{"json": "twenty"}]}},
                ],
            ),
            said("assistant", [{"text": "In Rome."}]),
        ],
    },
    "gemini": {
        "system_instruction": {"parts": [{"text": "Be brief."}]},
        "tools": [
            {
                "functionDeclarations": [
                    FUNCTION | {"parameters": SCHEMA | {"type": "OBJECT", "properties": {"city": {"type": "STRING"}}}}
                ]
            }
        ],
        "contents": [
            {"role": "user", "parts": [{"text": "Warm?"}]},
            {
                "role": "model",
                "parts": [
                    {"text": "I will look."},
                    {"functionCall": {"name": "weather", "args": {"city": "Oslo"}}},
                    {"function_call": {"name": "weather", "args": {"city": "Rome"}}},
                ],
            },
            {
                "parts": [
                    {"functionResponse": {"name": "weather", "response": "minus nine"}},
                    {"functionResponse": {"name": "weather", "response": "twenty"}},
                ]
            },
            {"role": "model", "parts": [{"text": "In Rome."}]},
        ],
    },
    "llama_factory_v1": {
        "tools": json.dumps(TOOLS),
        "messages": [
            said("system", [{"type": "text", "value": "Be brief."}], loss_weight=0.0),
            said("user", [{"type": "text", "value": "Warm?"}], loss_weight=0.0),
            said(
                "assistant",
                [
                    {"type": "text", "value": "I will look."},
                    {"type": "tool_call", "value": json.dumps(OSLO)},
                    {"type": "tool_call", "value": json.dumps(ROME)},
                ],
                loss_weight=1.0,
            ),
            said("tool", [{"type": "text", "value": "minus nine"}], loss_weight=0.0),
            said("tool", [{"type": "text", "value": "twenty"}], loss_weight=0.0),
            said("assistant", [{"type": "text", "value": "In Rome."}], loss_weight=1.0),
        ],
    },
    "ms_swift": {
        "tools": json.dumps(TOOLS),
        "messages": [
            *TOOL_CHAT[:2],
            said("assistant", "I will look."),
            said("tool_call", json.dumps(OSLO)),
            said("tool_call", json.dumps(ROME)),
            said("tool_response", "minus nine"),
            said("tool_response", "twenty"),
            TOOL_CHAT[-1],
        ],
    },
    "hermes": {
        "tools": json.dumps(TOOLS),
        "conversations": [
            {"from": "system", "value": f"Be brief.\n<tools>\n{json.dumps(TOOLS)}\n</tools>"},
            {"from": "human", "value": "Warm?"},
            {
                "from": "gpt",
                "value": f"I will look.\n<tool_call>\n{json.dumps(OSLO)}\n</tool_call>\n<tool_call>{ROME}</tool_call>",
            },
            {
                "from": "tool",
                "value": '<tool_response>\n{"name": "weather", "content": "minus nine"}\n</tool_response>\n'
                "<tool_response>twenty</tool_response>",
            },
            {"from": "gpt", "value": "In Rome."},
        ],
    },
    "qwen_text": {
        "messages": [
            said("system", f"Be brief.\n<tools>\n{json.dumps(TOOLS[0])}\n</tools>"),
            TOOL_CHAT[1],
            said("assistant", f"I will look.<tool_call>{json.dumps([OSLO, ROME])}</tool_call>"),
            said("user", "<tool_response>minus nine</tool_response><tool_response>twenty</tool_response>"),
            TOOL_CHAT[-1],
        ],
    },
}

# Each of these prefers "At nine." to "No idea.".
ASKED = [said("system", "Be brief."), said("user", "When?")]
BETTER = said("assistant", "At nine.")
WORSE = said("assistant", "No idea.")
PAIR_ROWS = {
    "openai_pair": {"input": {"messages": ASKED}, "preferred_output": [BETTER], "non_preferred_output": [WORSE]},
    "gemini_pair": {
        "systemInstruction": {"role": "system", "parts": [{"text": "Be brief."}]},
        "contents": [{"role": "user", "parts": [{"text": "When?"}]}],
        "completions": [
            {"score": 0, "completion": {"role": "model", "parts": [{"text": "No idea."}]}},
            {"score": 1, "completion": {"role": "model", "parts": [{"text": "At nine."}]}},
        ],
    },
    "bedrock_pair": {
        "system": [{"text": "Be brief."}],
        "messages": [
            said("user", [{"text": "When?"}]),
            {
                "role": "assistant",
                "candidates": [
                    {"content": [{"text": "No idea."}], "preferenceLabel": "non-preferred"},
                    {"content": [{"text": "At nine."}], "preferenceLabel": "preferred"},
                ],
            },
        ],
    },
    "llama_factory_v1_pair": {"chosen_messages": [*ASKED, BETTER], "rejected_messages": [*ASKED, WORSE]},
    "transcript_pair": {
        "chosen": "System: Be brief.\n\nHuman: When?\n\nAssistant: At nine.",
        "rejected": "System: Be brief.\n\nHuman: When?\n\nAssistant: No idea.",
    },
    "transcript_prompt": {
        "prompt": "System: Be brief.\n\nHuman: When?\n\nAssistant:",
        "chosen": "At nine.",
        "rejected": "No idea.",
    },
    "prompt_repeated": {"prompt": "When?", "chosen": [*ASKED, BETTER], "rejected": [*ASKED, WORSE]},
    "messages_repeated": {"messages": [*ASKED, BETTER], "chosen": [*ASKED, BETTER], "rejected": [*ASKED, WORSE]},
    "trl_pair": {"prompt": ASKED, "chosen": [BETTER], "rejected": [WORSE]},
}


def chatgpt_chat(messages, current, parents=()):
    """Returns a chat whose nodes are named 0, 1 and so on. Each follows the one before, unless `parents` says not."""
    mapping = {"root": {"id": "root", "parent": None, "message": None}}
    for number, message in enumerate(messages):
        parent = dict(parents).get(number, number - 1)
        mapping[str(number)] = {"id": str(number), "parent": str(parent) if parent >= 0 else "root", "message": message}
    return {"current_node": str(current), "mapping": mapping}


def chatgpt_message(role, *parts, **more):
    return {"author": {"role": role}, "content": {"content_type": "text", "parts": list(parts)}} | more


def label_studio_task(data, *annotations):
    return {"data": data, "annotations": [{"result": results} for results in annotations]}


def chosen_label(label, control="topic"):
    return {"from_name": control, "to_name": "body", "type": "choices", "value": {"choices": [label]}}


OPTIONS = "When?\nA. At eight\nB. At nine"
# Each row with its question and its answer.
PLAIN_ROWS = {
    "alpaca": ({"instruction": "When?", "input": "Monday", "output": "Nine"}, "When?\nMonday", "Nine"),
    "dolly": ({"instruction": "When?", "context": "From nine.", "response": "Nine"}, "From nine.\n\nWhen?", "Nine"),
    "passages": (
        {"query": "When?", "context": ["Shut.", "Open."], "answer": "Nine"},
        "Shut.\n\nOpen.\n\nWhen?",
        "Nine",
    ),
    "squad_flat": (
        {"context": "From nine.", "question": "When?", "answers": {"text": ["nine", "nine"]}},
        "From nine.\n\nWhen?",
        "nine",
    ),
    "squad_nested": (
        {"paragraphs": [{"context": "From nine.", "qas": [{"question": "When?", "answers": [{"text": "nine"}]}]}]},
        "From nine.\n\nWhen?",
        "nine",
    ),
    "choices_list": ({"question": "When?", "choices": ["At eight", "At nine"], "answer": "B"}, OPTIONS, "B"),
    "choices_object": (
        {"question": "When?", "options": {"A": "At eight", "B": "At nine"}, "answer": "B"},
        OPTIONS,
        "B",
    ),
    "choices_by_column": (
        {"question": "When?", "choices": {"text": ["At eight", "At nine"], "label": ["A", "B"]}, "answerKey": "B"},
        OPTIONS,
        "B",
    ),
    "choices_columns": ({"question": "When?", "A": "At eight", "B": "At nine", "answer": "B"}, OPTIONS, "B"),
    "choices_in_chinese": ({"题目": "When?", "选项A": "At eight", "选项B": "At nine", "答案": "B"}, OPTIONS, "B"),
    "choices_numbered": (
        {"sentence": "When?", "option1": "At eight", "option2": "At nine", "answer": "2"},
        OPTIONS,
        "B. At nine",
    ),
    "transcript": ({"dialogue": "User: When?\nAssistant: Nine"}, "When?", "Nine"),
    "transcript_in_chinese": ({"conversation": "用户：When?\n助手：Nine"}, "When?", "Nine"),
    "messages_under_another_name": ({"log": [said("user", "When?"), said("assistant", "Nine")]}, "When?", "Nine"),
    "messages_as_the_prompt": ({"messages": [said("user", "When?")], "answer": "Nine"}, "When?", "Nine"),
    "parts_in_cells": (
        {"prompt": [{"type": "text", "text": "When?"}], "completion": [{"type": "output_text", "text": "Nine"}]},
        "When?",
        "Nine",
    ),
    "chatgpt": (
        chatgpt_chat([chatgpt_message("user", "When?"), chatgpt_message("assistant", "Nine")], 1),
        "When?",
        "Nine",
    ),
    "label_studio": (label_studio_task({"body": "When?"}, [chosen_label("hours")]), "When?", "hours"),
}
XLAM_ROW = {
    "query": "Warm?",
    "answers": json.dumps([OSLO, ROME]),
    "tools": json.dumps(
        [
            {
                "name": "weather",
                "description": "Look up",
                "parameters": {
                    "city": {"type": "str", "description": "Where"},
                    "days": {"type": "List[int], optional"},
                    "type": {"type": "Callable", "description": "How", "default": "none"},
                },
            }
        ]
    ),
}
ALL_ROWS = {
    **TOOL_ROWS,
    **PAIR_ROWS,
    **{name: row for name, (row, _, _) in PLAIN_ROWS.items()},
    "xlam": XLAM_ROW,
    "history": {
        "query": "Q",
        "response": "A",
        "history": [["R", "B"]],
        "system": "Be brief.",
        "reasoning": "As it is.",
    },
    "kto": {"prompt": "Q", "completion": "A", "label": False},
    "raw_text": {"text": "It rained."},
}
