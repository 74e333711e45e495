"""What a column holds, judged by its name: which is the question, which the answer, and which is neither."""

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
_ROW_NUMBERS = ("id", "index", "no", "序号", "编号", "unnamed_0", "")
# These are taken for the question or the answer only if the user says so.
_AUXILIARY = {*REJECTED, *SYSTEM, *IMAGES, *_ROW_NUMBERS, "history", "tools", "reasoning_content"}
_TEXT_METADATA = {"meta", "metadata", "url", "timestamp", "date", "language"}
_HEADINGS = set().union(*_PROMPTS, *_ANSWERS, _AUXILIARY - {"no", ""}, CHATS)
_HEADING_CHARACTERS = 40


@lru_cache(maxsize=4096)
def normal(name: str) -> str:
    """Returns a column's name without its letter case, character width and punctuation."""
    folded = unicodedata.normalize("NFKC", name).casefold()
    return re.sub(r"[\W_]+", "_", folded).strip("_")


def is_heading(cell: str) -> bool:
    """Returns whether the cell is a known name of a column."""
    return len(cell) < _HEADING_CHARACTERS and normal(cell) in _HEADINGS


def _in_first_group(columns: list[str], groups: tuple[set[str], ...]) -> list[str]:
    """Returns the columns that belong to the first of the groups that has any."""
    for group in groups:
        if matches := [name for name in columns if normal(name) in group]:
            return matches
    return []


def are_chats(columns: list[str]) -> bool:
    """Returns whether the rows are lists of messages, or preference pairs whose sides are whole conversations."""
    names = {normal(name) for name in columns}
    if not names.isdisjoint(CHATS):
        return True
    if not {"chosen", "rejected"} <= names:
        return False
    # A single column beside "chosen" is the question, whatever its name.
    has_question = bool(_in_first_group(columns, _PROMPTS)) or len(names - _AUXILIARY) == 2
    return not has_question


def is_raw_text(columns: list[str]) -> bool:
    names = {normal(name) for name in columns}
    return names - _AUXILIARY - _TEXT_METADATA == {"text"}


def _find(columns: list[str], wanted: str) -> str | None:
    """Returns the file's spelling of a column's name."""
    spellings = {normal(name): name for name in columns}
    return spellings.get(normal(wanted))


def _require(columns: list[str], wanted: str, file: str) -> str:
    column = _find(columns, wanted)
    if column is None:
        raise error("ambiguous_columns.absent", file=file, column=wanted, columns=columns)
    return column


def choose_text(columns: list[str], wanted: str | None, file: str) -> str:
    """Returns the column to train on as raw text: the one that the user named, else "text", else the only one."""
    column = _require(columns, wanted, file) if wanted else _find(columns, "text")
    if not column and len(columns) == 1:
        column = columns[0]
    if not column:
        raise error("ambiguous_columns.text", file=file, columns=columns)
    return column


def choose(columns: list[str], prompt: str | None, answer: str | None, file: str) -> tuple[str, str]:
    """Returns the question and answer columns: as the user named them, else by their names, else as the only two."""
    if prompt is not None:
        prompt = _require(columns, prompt, file)
    if answer is not None:
        answer = _require(columns, answer, file)
    candidates = [name for name in columns if normal(name) not in _AUXILIARY and name not in (prompt, answer)]
    prompts = [prompt] if prompt else _in_first_group(candidates, _PROMPTS)
    answers = [answer] if answer else _in_first_group(candidates, _ANSWERS)

    unknown = [name for name in candidates if name not in prompts + answers]
    if not prompts and not answers:
        if len(unknown) == 2:
            prompts = unknown[:1]
            answers = unknown[1:]
    elif len(unknown) == 1:
        prompts = prompts or unknown
        answers = answers or unknown

    if len(prompts) != 1 or len(answers) != 1 or prompts == answers:
        raise error("ambiguous_columns.ask", file=file, columns=columns)
    return prompts[0], answers[0]
