"""Phi-4-mini's template, made to take tools as every other does.

It looks for the tools as text on the system message, and can't write a call. A few lines before it put both into the
form that the model was trained on. A conversation without tools comes out as it did.
"""

_PREAMBLE = """\
{%- if tools and messages[0].role != 'system' -%}
  {%- set messages = [{'role': 'system', 'content': ''}] + messages -%}
{%- endif -%}
{%- set made = namespace(turns=[], listed=[]) -%}
{%- for turn in messages -%}
  {%- set made.listed = [] -%}
  {%- if tools and loop.first -%}
    {%- for tool in tools -%}
      {%- set own = tool.function or tool -%}
      {%- set made.listed = made.listed + [
        {'name': own.name, 'description': own.description or '', 'parameters': own.parameters or {}}
      ] -%}
    {%- endfor -%}
    {%- set made.turns = [dict(turn, tools=made.listed | tojson)] -%}
  {%- elif turn.tool_calls -%}
    {%- for call in turn.tool_calls -%}
      {%- set made.listed = made.listed + [{'name': call.function.name, 'arguments': call.function.arguments}] -%}
    {%- endfor -%}
    {%- set calls = '<|tool_call|>' + (made.listed | tojson) + '<|/tool_call|>' -%}
    {%- set made.turns = made.turns + [{'role': turn.role, 'content': (turn.content or '') + calls}] -%}
  {%- else -%}
    {%- set made.turns = made.turns + [turn] -%}
  {%- endif -%}
{%- endfor -%}
{%- set messages = made.turns -%}
"""


def lacks_tools(template: str) -> bool:
    """Tells whether this is Phi-4-mini's template as the model ships it, without the preamble."""
    return "'<|tool|>' + message['tools']" in template and "tool_call" not in template


def with_tools(template: str) -> str:
    return _PREAMBLE + template if lacks_tools(template) else template
