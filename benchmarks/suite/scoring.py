"""Score any tool's adapter, or a baseline, by the same code."""

from pathlib import Path
from statistics import fmean

from benchmarks.suite.tasks import Draw
from webui.data.conversation import Conversation
from webui.data.reply_form import reply_form_of
from webui.data.scorers.scorer import Scorer
from webui.evaluation.baselines import PROMPTED, Baselines
from webui.forward import proving
from webui.forward.micro_batching import MicroBatching
from webui.forward.passes import Passes
from webui.generation.engine import GenerationEngine
from webui.models import load
from webui.models.folder import read_card
from webui.models.locate import Source
from webui.models.prompting.tokenizer import load_format
from webui.training.analysis.answering import Answerer
from webui.training.analysis.scoring import TaskScore

_CONTEXT = 8192
_PASS_TOKENS = 2048


def _answerer(source: Source, rows: list[Conversation]) -> Answerer:
    chat = load_format(source)
    passes = Passes(load.load_model(source, load.serving_precision(source)))
    passes.micro_batching = MicroBatching(_PASS_TOKENS)
    proving.use_tree_if_exact(passes, [chat.examples(row)[0] for row in rows[:2]], _CONTEXT)
    proving.fuse_if_exact(passes)
    return Answerer(GenerationEngine(passes, len(chat.tokenizer)), chat, _CONTEXT, _CONTEXT)


def adapter_score(base: Source, adapter: Path | None, drawn: Draw, scorer: Scorer) -> float:
    """Its greedy replies are held to the reply form on its card, as they are when it is served."""
    rows = [scorer.scored_part(row) for row in drawn.scored_rows]
    answerer = _answerer(base.model_copy(update={"adapter": adapter}), rows)
    form = read_card(adapter).reply_form if adapter else None
    return fmean(score for _, score in TaskScore(scorer, rows, answerer, form, 0).score_rows(is_tuned=True))


def baseline_scores(base: Source, drawn: Draw, scorer: Scorer) -> dict[str, float]:
    """They learn from all the training rows, also those that a training holds out."""
    rows = [scorer.scored_part(row) for row in drawn.scored_rows]
    baselines = Baselines(map(scorer.scored_part, drawn.training_rows))
    replies = {name: timed.replies for name, timed in baselines.without_a_model(rows).items()}
    form = reply_form_of(drawn.training_rows)
    prompted_rows = baselines.prompted(rows, form)
    if prompted_rows:
        replies[PROMPTED] = _answerer(base, rows).prompted_replies(prompted_rows, scorer, form) or []
    scores = {name: fmean(scorer.score_each(texts, rows)) for name, texts in replies.items()}
    return scores if prompted_rows else scores | {PROMPTED: adapter_score(base, None, drawn, scorer)}
