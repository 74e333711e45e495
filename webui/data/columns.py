"""What a column's name says about its content."""

import re
import unicodedata
from functools import lru_cache
from typing import Literal

# Earlier groups win: with "question", "answer" and "category", the answer is not the category.
_CONTEXTS = ("context", "passage", "paragraph", "article", "document", "上下文", "背景", "材料", "文章", "段落")
PROMPTS = (
    {"instruction", "question", "prompt", "query", "user", "human", "q", "problem"}
    | {"问题", "提问", "指令", "用户", "問題", "问", "题目", "题干"},
    {"input", "text", "message", "sentence", "source", "输入", "文本", "内容", "輸入"},
    set(_CONTEXTS),
)
ANSWERS = (
    {"output", "answer", "answers", "response", "completion", "reply", "assistant", "chosen", "a"}
    | {"answer_key", "correct_answer", "答案", "回答", "回复", "输出", "助手", "回覆", "輸出", "答", "正确答案"},
    {"target", "label", "category", "intent", "class", "answer_index", "标签", "类别", "分类", "意图", "標籤", "類別"},
)
CHATS = ("messages", "conversations", "conversation", "contents")
CHOSEN = ("chosen", "chosen_messages")
INPUTS = ("input", "输入", "輸入")  # Alpaca's context, which follows the question
# The names of the columns that stand beside a question and its answer, by their role.
ROLES = {
    "system": ("system", "system_prompt", "system_instruction", "系统", "系统提示词"),
    "context": (*_CONTEXTS, *INPUTS),
    "choices": ("choices", "options", "选项"),
    "reasoning": ("reasoning_content", "reasoning", "thinking", "chain_of_thought", "思考过程", "推理过程"),
    "history": ("history",),
    "tools": ("tools", "functions", "tool_config"),
    "images": ("images", "image", "图片"),
    "rejected": ("rejected", "rejected_response", "rejected_messages", "non_preferred_output", "较差回答"),
    "rating": ("kto_tag", "label"),
}
_QUESTIONS_AND_ANSWERS = set().union(*PROMPTS, *ANSWERS)
_ROLE_NAMES = set().union(*ROLES.values())
_IDENTIFIER = re.compile(r"(.*_)?(id|uuid)|index|idx|no|unnamed_\d+|.*(序号|编号)|")
_BOOKKEEPING = re.compile(
    r"(.*_)?(ids|time|timestamp|at|by|date|version|meta|metadata|status|url|language|signature|origin|count)"
    r"|to_name|answer_start|cache_control"
)
_HEADINGS = _QUESTIONS_AND_ANSWERS | _ROLE_NAMES | {*CHATS, "id", "index", "序号", "编号"}
_HEADING_CHARACTERS = 40

# Words in a longer name, such as "Customer message" or "Reply text". Chinese has no spaces, so they may be parts too.
_QUESTION_WORDS = {"question", "prompt", "query", "instruction", "input", "request", "user", "customer", "client"}
_QUESTION_WORDS |= {"ticket", "问题", "提问", "用户", "客户", "咨询", "工单"}
_ANSWER_WORDS = {"answer", "reply", "response", "output", "completion", "solution", "resolution", "agent", "assistant"}
_ANSWER_WORDS |= {"bot", "答案", "回答", "回复", "答复", "客服"}
# Words that head columns, and that seldom fill a cell.
_COMMON_WORDS = {
    *("name", "title", "subject", "body", "content", "description", "summary", "comment", "review", "note", "notes"),
    *("type", "topic", "tag", "sentiment", "score", "key", "value", "code", "date", "word", "term", "definition"),
    *("country", "capital", "city", "product", "price", "translation", "original", "src", "tgt", "col", "column"),
    *("english", "chinese", "french", "german", "spanish", "japanese", "en", "zh", "fr", "de", "es", "ja"),
    *("名称", "标题", "正文", "描述", "摘要", "评论", "备注", "类型", "产品", "价格", "中文", "英文", "原文", "译文"),
}
_HEADING_WORDS = (_HEADINGS | _QUESTION_WORDS | _ANSWER_WORDS | _COMMON_WORDS) - {"a", "q"}


@lru_cache(maxsize=4096)
def normal(name: str) -> str:
    """Returns a column's name in lower case, with an underscore between its words and no other punctuation."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", unicodedata.normalize("NFKC", name))
    return re.sub(r"[\W_]+", "_", spaced.casefold()).strip("_")


def folded(name: str) -> str:
    """Returns a name without its letter case, character width and spacing. "Price ($)" keeps its dollar sign."""
    return re.sub(r"[\s_-]+", "", unicodedata.normalize("NFKC", name).casefold())


def is_heading(cell: str) -> bool:
    """Returns whether the cell is a known name of a column."""
    return len(cell) < _HEADING_CHARACTERS and normal(cell) in _HEADINGS


def is_made_of_heading_words(cell: str) -> bool:
    return len(cell) < _HEADING_CHARACTERS and set(normal(cell).split("_")) <= _HEADING_WORDS


def is_identifier(column: str) -> bool:
    return bool(_IDENTIFIER.fullmatch(normal(column))) and normal(column) not in _QUESTIONS_AND_ANSWERS


def is_bookkeeping(column: str) -> bool:
    """Returns whether nobody would expect the column to be learned, such as an id or a time stamp."""
    return is_identifier(column) or bool(_BOOKKEEPING.fullmatch(normal(column)))


def is_auxiliary(column: str) -> bool:
    """Returns whether the column is taken for the question or the answer only if the user says so."""
    return is_identifier(column) or normal(column) in _ROLE_NAMES - _QUESTIONS_AND_ANSWERS


def in_first_group(columns: list[str], groups: tuple[set[str], ...]) -> list[str]:
    """Returns the columns that belong to the first of the groups that has any."""
    for group in groups:
        if matches := [column for column in columns if normal(column) in group]:
            return matches
    return []


def hint(column: str) -> Literal["question", "answer"] | None:
    """Returns what the words in a name suggest, unless they suggest both."""
    name = normal(column)

    def has_any(words: set[str]) -> bool:
        return any(word in name.split("_") if word.isascii() else word in name for word in words)

    suggests_question = has_any(_QUESTION_WORDS)
    if suggests_question == has_any(_ANSWER_WORDS):
        return None
    return "question" if suggests_question else "answer"
