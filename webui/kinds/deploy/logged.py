"""From a deployment's logged requests, through the review table, to a file to train on."""

import json
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from webui.core.fields import as_name
from webui.core.problems import error
from webui.core.workspace import Workspace
from webui.data.conversation import LABELLED_BY, as_context, text_of
from webui.data.scorers.answers import answer_text
from webui.serve.gateway.request_log import LogEntry, LoggedChat, RequestLog
from webui.serve.protocol.requests import Json
from webui.training.analysis import review

_ROWS_AT_ONCE = 200


def _reply_text(exchange: LoggedChat) -> str:
    return answer_text(exchange.reply["content"], exchange.reply.get("tool_calls", ()))


def _turn_text(message: Json) -> str:
    calls = message.get("tool_calls")
    return answer_text(text_of(message), calls) if calls else text_of(message)


def to_review(name: str, workspace: Workspace) -> list[review.Doubt]:
    """Returns the newest requests to this API name that nobody has reviewed. A row's index is its entry's number."""
    entries = RequestLog(workspace).entries(name, reviewed=False, limit=_ROWS_AT_ONCE)
    return [
        review.Doubt(
            index=entry.number,
            turn=len(entry.exchange.messages),
            file=name,
            line=time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(entry.at)),
            prompt=text_of(entry.exchange.messages[-1]),
            earlier_turns=[(message["role"], _turn_text(message)) for message in entry.exchange.messages[:-1]],
            answer=_reply_text(entry.exchange),
            reply_is_cut=entry.exchange.is_cut,
        )
        for entry in entries
    ]


def reviewed_file(name: str, decisions: list[review.Decision], workspace: Workspace) -> review.DataVersion:
    """Stores the decisions, and writes a file of every reviewed request to this name that the log still has."""
    log = RequestLog(workspace)
    corrections: dict[int, str | None] = {}
    for place, decision in enumerate(decisions, 1):
        corrections[decision.index] = None if decision.choice == "drop" else decision.typed_answer
        if decision.choice != "drop" and not review.is_usable(decision.typed_answer):
            raise error("bad_row.edited", file=name, line=place)
    log.review(name, corrections)

    entries = log.entries(name, reviewed=True)
    rows = [_as_row(entry, answer) for entry, answer in _kept_answers(entries[::-1])]
    if not rows:
        raise error("no_rows.all_dropped")
    with tempfile.TemporaryDirectory(dir=workspace.datasets, prefix=".writing-") as scratch:
        draft = Path(scratch, f"{as_name(name)}-requests.jsonl")
        draft.write_text("".join(json.dumps(row, ensure_ascii=False) + "\n" for row in rows), "utf-8")
        file = workspace.keep_dataset(draft)
    changed = sum(LABELLED_BY not in row for row in rows)
    return review.DataVersion(file=file, held_out_file=None, changed=changed, dropped=len(entries) - len(rows))


def _kept_answers(oldest_first: list[LogEntry]) -> Iterator[tuple[LogEntry, str]]:
    """A question's latest correction holds for each copy of it, and so does the dropping of a reply."""
    corrections: dict[str, str] = {}
    dropped: set[tuple[str, str]] = set()
    for entry in oldest_first:
        question = _question_of(entry.exchange)
        reply = review.with_unix_lines(_reply_text(entry.exchange))
        if entry.correction is None:
            dropped.add((question, reply))
        elif entry.correction != reply:
            corrections[question] = entry.correction
    for entry in oldest_first:
        question = _question_of(entry.exchange)
        if entry.correction is not None and (question in corrections or (question, entry.correction) not in dropped):
            yield entry, corrections.get(question, entry.correction)


def _question_of(exchange: LoggedChat) -> str:
    return json.dumps([exchange.messages, exchange.tools])


def _as_row(entry: LogEntry, answer: str) -> Json:
    """Nobody has seen the earlier replies of the conversation, so they carry no loss."""
    exchange = entry.exchange
    context = as_context(exchange.messages)
    is_models_own = answer == review.with_unix_lines(_reply_text(exchange))
    row: Json = {"messages": [*context, exchange.reply if is_models_own else review.answer_message(answer)]}
    if exchange.tools:
        row["tools"] = exchange.tools
    if is_models_own:
        row[LABELLED_BY] = {"teacher": exchange.served_model}
    return row
