"""Which of vLLM's parsers tell a model's reasoning and tool calls from its answer."""

import json

from webui.data.tokenize import thinking
from webui.models.family import family_of
from webui.models.folder import text_config
from webui.models.prompting.system_prompt import with_system
from webui.models.prompting.tool_template import with_tools
from webui.serve.launch import Flags, Launch

# vLLM hands a template each text as a list of one part. Gemma 4's then writes a space that training never saw.
_LONE_PARTS_AS_TEXT = """\
{%- set plain = namespace(turns=[]) -%}
{%- for turn in messages -%}
  {%- set parts = turn.content if turn.content and turn.content is not string else [] -%}
  {%- set is_lone_text = parts | length == 1 and parts[0].type == 'text' -%}
  {%- set plain.turns = plain.turns + [dict(turn, content=parts[0].text) if is_lone_text else turn] -%}
{%- endfor -%}
{%- set messages = plain.turns -%}
"""
# Text that a chat template writes, and the parser that reads it back. The first match wins.
_TOOL_PARSERS = {
    "<|tool_call>": "gemma4",
    "<function=": "qwen3_xml",
    "\n<arg_key>": "glm45",
    "<arg_key>": "glm47",
    "<tool_call>": "hermes",
    "<|tool_call|>": "granite",
    "[TOOL_CALLS]": "mistral",
    "<|channel|>": "openai",
    "<｜tool▁calls▁begin｜>": "deepseek_v3",
    "<function_calls>": "olmo3",
    "<|tool_call_start|>": "lfm2",
    "ipython": "llama3_json",
}
_REASONING_PARSERS = {thinking.GEMMA: "gemma4", thinking.MISTRAL: "mistral", thinking.HARMONY: "openai_gptoss"}
_DEFAULT_THINK_PARSER = "deepseek_r1"
_SWITCHABLE_THINK_PARSER = "qwen3"  # the default takes a reply for reasoning even if thinking is switched off


def parser_flags(launch: Launch) -> Flags:
    template = launch.template
    flags: Flags = {}
    if parser := tool_parser(template):
        flags["--enable-auto-tool-choice"] = []
        flags["--tool-call-parser"] = [parser]
    if with_tools(template) != template:
        flags["--chat-template"] = [with_system(with_tools(template), launch.system_in_template)]
    elif thinking.marks_of(template) == thinking.GEMMA:
        flags["--chat-template"] = [with_system(_LONE_PARTS_AS_TEXT + template, launch.system_in_template)]
    if launch.can_think:
        model_type = text_config(launch.source.weights).get("model_type", "")
        flags["--reasoning-parser"] = [_reasoning_parser(template, model_type)]
        if launch.thinking_is_off:  # or the parser would take the whole answer for reasoning
            flags["--default-chat-template-kwargs"] = [json.dumps({"enable_thinking": False})]
    return flags


def tool_parser(template: str) -> str | None:
    if "tools" not in template:
        return None
    for marker, parser in _TOOL_PARSERS.items():
        if marker in template:
            return parser
    return None


def _reasoning_parser(template: str, model_type: str) -> str:
    marks = thinking.marks_of(template)
    if marks in _REASONING_PARSERS:
        return _REASONING_PARSERS[marks]
    if parser := family_of(model_type).vllm_reasoning_parser:
        return parser
    return _SWITCHABLE_THINK_PARSER if "enable_thinking" in template else _DEFAULT_THINK_PARSER
