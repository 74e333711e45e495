"""Which column of a plain table is the question, and which the answer."""

import re
import unicodedata
from functools import lru_cache

from webui.core.problems import error

# Earlier groups win: with "question", "answer" and "category", the answer is not the category.
_PROMPTS = (
    {"instruction", "question", "prompt", "query", "user", "human", "q", "问题", "提问", "指令", "用户", "問題", "问"},
    {"input", "text", "message", "sentence", "source", "输入", "文本", "内容", "輸入"},
)
_ANSWERS = (
    {"output", "answer", "response", "completion", "reply", "assistant", "chosen", "a"}
    | {"答案", "回答", "回复", "输出", "助手", "回覆", "輸出", "答"},
    {"target", "label", "category", "intent", "class", "标签", "类别", "分类", "意图", "標籤", "類別"},
)
SYSTEM = ("system", "system_prompt", "系统", "系统提示词")
CHATS = ("messages", "conversations", "conversation")
IMAGES = ("images", "image", "图片")
REJECTED = ("rejected", "rejected_response", "较差回答")
_ASIDE = {
    *REJECTED,
    *SYSTEM,
    *IMAGES,
    "id",
    "index",
    "no",
    "history",
    "tools",
    "reasoning_content",
    "序号",
    "编号",
    "unnamed_0",
    "",
}
_ABOUT_TEXT = {"meta", "metadata", "url", "timestamp", "date", "language"}
_HEADINGS = set().union(*_PROMPTS, *_ANSWERS, _ASIDE - {"no", ""}, CHATS)


@lru_cache(maxsize=4096)
def normal(name: str) -> str:
    """A column's name without its letter case, width and punctuation."""
    return re.sub(r"[\W_]+", "_", unicodedata.normalize("NFKC", name).casefold()).strip("_")


def is_heading(cell: str) -> bool:
    return len(cell) < 40 and normal(cell) in _HEADINGS


def _named(columns: list[str], groups: tuple[set[str], ...]) -> list[str]:
    matches = ([name for name in columns if normal(name) in group] for group in groups)
    return next(filter(None, matches), [])


def are_chats(columns: list[str]) -> bool:
    """Also a pair whose two sides are whole conversations."""
    names = {*map(normal, columns)}
    return bool(names & {*CHATS}) or (
        {"chosen", "rejected"} <= names and not _named(columns, _PROMPTS) and len(names - _ASIDE) != 2
    )


def is_raw_text(columns: list[str]) -> bool:
    return {*map(normal, columns)} - _ASIDE - _ABOUT_TEXT == {"text"}


def choose_text(columns: list[str], wish: str | None, file: str) -> str:
    """The column to train on as raw text."""
    by_name = {normal(name): name for name in columns}
    if wish and normal(wish) not in by_name:
        raise error("ambiguous_columns.absent", file=file, column=wish, columns=columns)
    if not (found := by_name.get(normal(wish or "text")) or (len(columns) == 1 and columns[0])):
        raise error("ambiguous_columns.text", file=file, columns=columns)
    return found


def choose(columns: list[str], prompt: str | None, answer: str | None, file: str) -> tuple[str, str]:
    """The question and answer columns: as the user named them, else by their names, else as the only two."""
    by_name = {normal(name): name for name in columns}
    for wish in (prompt, answer):
        if wish is not None and normal(wish) not in by_name:
            raise error("ambiguous_columns.absent", file=file, column=wish, columns=columns)
    prompt, answer = (None if wish is None else by_name[normal(wish)] for wish in (prompt, answer))
    free = [name for name in columns if normal(name) not in _ASIDE and name not in (prompt, answer)]
    prompts = [prompt] if prompt else _named(free, _PROMPTS)
    answers = [answer] if answer else _named(free, _ANSWERS)
    rest = [name for name in free if name not in prompts + answers]
    if len(rest) == (not prompts) + (not answers):
        prompts, answers = prompts or rest[:1], answers or rest[-1:]
    if len(prompts) != 1 or len(answers) != 1 or prompts == answers:
        raise error("ambiguous_columns.ask", file=file, columns=columns)
    return prompts[0], answers[0]
