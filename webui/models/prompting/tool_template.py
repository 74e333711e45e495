"""Templates that can't write a tool call, made to take tools as every other does.

A few lines before each put calls into the form that the model was trained on. Phi-4-mini's also looks for the tools as
text on the system message, and SmolLM3's has no place for the reply's reasoning. A conversation without any of these
comes out as it did. They keep to what llama.cpp's Jinja has, which lacks `dict`.
"""

_PHI_PREAMBLE = """\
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
    {%- set made.turns = [{'role': turn.role, 'content': turn.content, 'tools': made.listed | tojson}] -%}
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
_SMOLLM3_PREAMBLE = """\
{%- set system = messages[0].content if messages[0].role == 'system' else '' -%}
{%- set thinks = '/no_think' not in system and (enable_thinking is not false or '/think' in system) -%}
{%- set made = namespace(turns=[], parts=[]) -%}
{%- for turn in messages -%}
  {%- set is_latest = not messages[loop.index:] | selectattr('role', 'eq', 'user') | list -%}
  {%- set reasoning = turn.reasoning_content if thinks and is_latest else none -%}
  {%- set made.parts = ['<think>\\n' + reasoning + '\\n</think>'] if reasoning else [] -%}
  {%- set made.parts = made.parts + ([turn.content] if turn.content else []) -%}
  {%- for call in turn.tool_calls or [] -%}
    {%- set written = {'name': call.function.name, 'arguments': call.function.arguments} | tojson -%}
    {%- set made.parts = made.parts + ['<tool_call>\\n' + written + '\\n</tool_call>'] -%}
  {%- endfor -%}
  {%- set is_amended = reasoning or turn.tool_calls -%}
  {%- set amended = {'role': turn.role, 'content': made.parts | join('\\n')} if is_amended else turn -%}
  {%- set made.turns = made.turns + [amended] -%}
{%- endfor -%}
{%- set messages = made.turns -%}
"""


def lacks_tools(template: str) -> bool:
    """Tells whether this is Phi-4-mini's template as the model ships it, without the preamble."""
    return "'<|tool|>' + message['tools']" in template and "tool_call" not in template


def with_tools(template: str) -> str:
    if lacks_tools(template):
        return _PHI_PREAMBLE + template
    if "xml_tools" in template and "tool_calls" not in template:
        return _SMOLLM3_PREAMBLE + template
    return template
