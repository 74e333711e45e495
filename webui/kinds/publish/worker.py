"""Upload a result to the hub, with a model card. Unless asked for, nothing that quotes the user's data goes along."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import httpx2
import yaml
from huggingface_hub import CommitOperationAdd, CommitOperationDelete, HfApi
from huggingface_hub.errors import HfHubHTTPError, LocalTokenNotFoundError

from webui.core.events import Run, read_state
from webui.core.fields import is_hub_id
from webui.core.i18n import Words
from webui.core.problems import error
from webui.core.workspace import Workspace, read_json
from webui.kinds.evaluate.result import EvalResult
from webui.kinds.evaluate.results import Summary, show
from webui.kinds.publish.kind import PublishResult
from webui.kinds.publish.spec import PublishSpec
from webui.kinds.train.spec import TrainSpec
from webui.models.folder import CARD, REFERENCE, Card, is_adapter, read_card
from webui.models.lineage import training_folder
from webui.models.locate import local_folder
from webui.system.access import Access

# No path, no system prompt and no name that was taught.
_RECIPE = ["objective", "method", "quantize", "max_steps", "batch_size", "learning_rate", "schedule", "lora_rank"]
_RECIPE += ["lora_alpha", "lora_dropout", "max_length", "precision", "seed"]
_WORDS = Words("en")
_REPLACED = ("model", "adapter_", "config.json", REFERENCE)  # how the names of an upload's own files begin


def _table(header: list[str], rows: list[list[Any]]) -> str:
    return "\n".join("| " + " | ".join(map(str, row)) + " |" for row in [header, ["---"] * len(header), *rows])


def _newest_evaluation(model: str, workspace: Workspace) -> Summary | None:
    """Of this very model, and not of an earlier one of its name."""
    made = (workspace.models / model).exists() and read_card(workspace.models / model).job
    after = int(made.rpartition("-")[2]) if made else 0
    jobs = sorted((int(each.name.rpartition("-")[2]), each) for each in workspace.jobs.glob("eval-*"))
    states = (
        read_state(job)
        for number, job in reversed(jobs)
        if number > after and read_json(job / "spec.json").get("model") == model
    )
    return next(filter(None, (EvalResult.of(state).evaluation for state in states)), None)


def model_card(spec: PublishSpec, folder: Path, workspace: Workspace) -> str:
    card, job = read_card(folder), training_folder(folder, workspace)
    front: dict[str, Any] = {"library_name": "peft" if is_adapter(folder) else "transformers", "tags": ["tuneproof"]}
    parts = [f"# {spec.repo.partition('/')[2]}"]
    if card.base and is_hub_id(card.base):
        front["base_model"] = card.base
        parts.append(f"Tuned from `{card.base}`, at revision `{card.base_revision}`.")
    if card.quantize:
        parts.append("Load its base in NF4 with double quantisation, as it was in training.")
    if card.system:
        parts.append("It was trained with a system prompt, and needs the same one.")
        parts += ["\n".join(f"    {line}" for line in card.system.splitlines())] * spec.with_reference
    if job and (state := read_state(job)).resolved:
        recipe = [
            [TrainSpec.model_fields[name].title, value]
            for name in _RECIPE
            if (value := state.resolved.get(name)) is not None
        ]
        counts: list[list[Any]] = [
            ["Training rows", state.metrics.get("train_rows")],
            ["Held-out loss", f"{loss:.4f}" if (loss := state.metrics.get("eval_loss")) else "-"],
        ]
        parts += ["## Recipe", _table(["Setting", "Value"], recipe + counts)]
    if found := _newest_evaluation(spec.model, workspace):
        rows = [
            [_WORDS(f"ui.choice.{name}"), show(name, each.tuned), show(name, each.base) if each.base else "-"]
            for name, each in found.figures.items()
        ]
        parts += [
            "## Scores",
            f"On {found.rows:,} rows, with 95% intervals.",
            _table(["Score", "This model", "Base"], rows),
        ]
    kept = read_state(workspace.jobs / card.job).report if card.job and folder.parent == workspace.models else None
    figure = f", with {kept.tuning_kept:.0%} of the tuning kept" if kept and kept.tuning_kept is not None else ""
    verdict = f"Verdict: **{card.verdict}**{figure}." if card.verdict else "It has not been checked."
    parts += [
        "## Check",
        f"Tuneproof starts each result in a fresh process and compares it with the trained model. {verdict}",
    ]
    return f"---\n{yaml.safe_dump(front)}---\n\n" + "\n\n".join(parts) + "\n"


def _public_card(card: Card, with_reference: bool) -> Card:
    """Keeps what is needed to load and check the model as it was made, and no name from this workspace."""
    kept = card.model_dump(include={"precision", "quantize", "other_weights", "export", "rounded_to"})
    if card.base and is_hub_id(card.base):
        kept |= {"base": card.base, "base_revision": card.base_revision}
    return Card(**kept, system=card.system if with_reference else None)


@contextmanager
def upload_errors(repo: str) -> Iterator[None]:
    """Turns the hub client's errors in the block into problems."""
    try:
        yield
    except LocalTokenNotFoundError as cause:
        raise error("publish_failed.token", repo=repo) from cause
    except HfHubHTTPError as cause:
        status = cause.response.status_code
        if status in (401, 403):
            raise error("publish_failed.token", repo=repo) from cause
        if cause.response.is_client_error and cause.server_message:  # such as a quota, or a plan that lacks Spaces
            raise error("publish_failed.refused", repo=repo, cause=cause.server_message[:300]) from cause
        raise error("publish_failed.network", repo=repo, cause=status) from cause
    except httpx2.HTTPError as cause:
        raise error("publish_failed.network", repo=repo, cause=type(cause).__name__) from cause


def publish(spec: PublishSpec, run: Run) -> None:
    if (folder := local_folder(spec.model, run.workspace)) is None:
        raise error("model_unavailable.nowhere", model=spec.model)
    run.events.phase("uploading")
    api = HfApi(token=Access.of(run.workspace).token)
    withheld = ("README.md", CARD, *[REFERENCE] * (not spec.with_reference))
    files = {each.name: each for each in sorted(folder.iterdir()) if each.is_file() and not each.name.startswith(".")}
    changes: list[Any] = [CommitOperationAdd(name, file) for name, file in files.items() if name not in withheld]
    changes.append(CommitOperationAdd("README.md", model_card(spec, folder, run.workspace).encode()))
    card = _public_card(read_card(folder), spec.with_reference)
    changes.append(CommitOperationAdd(CARD, card.model_dump_json(indent=2).encode()))
    with upload_errors(spec.repo):
        url = api.create_repo(spec.repo, private=not spec.public, exist_ok=True)
        there = api.model_info(spec.repo)
        if not (there.private or spec.public):
            raise error("publish_failed.public", repo=spec.repo, action=spec.changed(public=True))
        # An earlier upload's shards or adapter would be loaded in place of these, and its reference held against them.
        sent = {change.path_in_repo for change in changes}
        unsent = [file.rfilename for file in there.siblings or () if file.rfilename not in sent]
        stale = [name for name in unsent if "/" not in name and name.startswith(_REPLACED)]
        api.create_commit(
            spec.repo, [*changes, *map(CommitOperationDelete, stale)], commit_message="Upload from Tuneproof"
        )
    run.events.result(PublishResult(published=str(url)))
