"""Find the models that a card names. A name or a path only says where to look: the weights say which model it is."""

from collections.abc import Iterator
from pathlib import Path

from webui.core.problems import ProblemError, error
from webui.core.workspace import Workspace, after_move
from webui.models.folder import REFERENCE, Card, is_adapter, read_card, read_stored
from webui.models.provenance.identity import files_identity, joined, weights_identity
from webui.models.stored.tensors import ADAPTER_WEIGHTS, adapter_digest, fingerprint, same_fingerprint

PACKED_BASE = "./base"  # what a packed adapter calls its base, which lies beside it


def _named_places(name: str, child: Path, workspace: Workspace) -> list[Path]:
    """Returns the folders that a name on a card may mean, those in this workspace first."""
    if name == PACKED_BASE:
        places = [child.parent / name]
    elif name.startswith("/"):
        places = [Path(after_move(name, workspace.root))]
        if Path(name).parent.name == workspace.models.name:  # it may be this workspace, before a move or a copy
            places.insert(0, workspace.models / Path(name).name)
    elif "/" in name or name.startswith("."):  # a hub id
        places = []
    else:
        places = [workspace.models / name]
    return [place for place in places if place != child and place.is_dir()]


def _all_places(name: str, child: Path, workspace: Workspace) -> Iterator[Path]:
    yield from _named_places(name, child, workspace)
    for model in workspace.model_names():  # it may have been renamed
        if workspace.models / model != child:
            yield workspace.models / model


def find_parent(name: str, child: Path, card: Card, workspace: Workspace) -> Path | None:
    """Returns the folder of a model that `child` was made from, or None if those weights are not here."""
    if identity := card.parent_weights.get(name):
        return next(
            (place for place in _all_places(name, child, workspace) if weights_identity(place) == identity), None
        )
    places = _named_places(name, child, workspace)
    return next((place for place in places if _suits_early_card(place, name, child, card)), None)


def _suits_early_card(place: Path, name: str, child: Path, card: Card) -> bool:
    """Judges by what a model without `parent_weights` has: its adapter's digest, and a few values of its base."""
    try:
        if name == card.adapter:
            return (place / ADAPTER_WEIGHTS).exists() and adapter_digest(place) == card.adapter_sha256
        if name == card.base:
            trained_on = read_stored(child / REFERENCE).get("fingerprint")
            return not trained_on or same_fingerprint(fingerprint(place), trained_on)
    except ProblemError:  # whatever loads the damaged file reports it
        pass
    return True


def local_base(folder: Path, workspace: Workspace) -> Path | None:
    """Returns where the base of a model that Tuneproof made is now. None means that its card names no local base.

    Raises if that base is gone, or if its place holds other weights.
    """
    card = read_card(folder)
    if not (card.base and card.base.startswith(("/", PACKED_BASE))):
        return None
    if base := find_parent(card.base, folder, card, workspace):
        return base
    successors = _named_places(card.base, folder, workspace)
    if not successors:
        raise error("model_unavailable.base", adapter=folder.name, model=card.base)
    if maker := read_card(successors[0]).job:
        raise error("wrong_base.replaced", model=folder.name, base=successors[0].name, job=maker)
    raise error("wrong_base.changed", used=successors[0])


def model_identity(model: Path, workspace: Workspace) -> str:
    """Returns the identity of all the files that would answer for this model. An adapter's include its base's."""
    identities = [files_identity(model)]
    try:
        if is_adapter(model) and (base := local_base(model, workspace)):
            identities.append(files_identity(base))
    except ProblemError:
        identities.append("without its base")
    return joined(identities)


def has_lost_its_base(model: Path, workspace: Workspace) -> bool:
    try:
        if is_adapter(model):
            local_base(model, workspace)
    except ProblemError as failure:
        return failure.problem.key != "wrong_base.changed"
    return False


def as_of_now(card: Card, folder: Path, workspace: Workspace) -> Card:
    """Returns the card, without its pass if the files are no longer those that were checked. A failure stays."""
    if card.verdict != "fail" and card.checked and card.checked != model_identity(folder, workspace):
        return card.model_copy(update={"verdict": None})
    return card
