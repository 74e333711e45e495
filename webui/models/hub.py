"""Download a model from the hub, or from a mirror that serves less than the hub does."""

import contextlib
from collections.abc import Iterator
from pathlib import Path

from huggingface_hub import hf_hub_download, snapshot_download, try_to_load_from_cache
from huggingface_hub.errors import EntryNotFoundError, GatedRepoError, HfHubHTTPError, RepositoryNotFoundError

from webui.models.folder import CONFIG, GENERATION_CONFIG, TOKENIZER_FILES, has_tokenizer
from webui.models.tensors import INDEX, weight_files
from webui.problems import error

# No pickles. Python files are only copied here; they run only with the user's say.
_WANTED = ["*.json", "*.jinja", "*.txt", "*.model", "*.tiktoken", "*.py", "model*.safetensors", "LICENSE*"]
_BY_NAME = (GENERATION_CONFIG, *TOKENIZER_FILES, "preprocessor_config.json", "processor_config.json", INDEX)


def cached(repo: str, revision: str | None = None) -> Path | None:
    """The model's folder in the hub cache, if all its weights are there."""
    config = try_to_load_from_cache(repo, CONFIG, revision=revision)
    if not isinstance(config, str):
        return None
    folder = Path(config).parent
    return folder if has_tokenizer(folder) and all((folder / name).exists() for name in weight_files(folder)) else None


def fetch(repo: str, revision: str | None = None) -> Path:
    if revision and (folder := cached(repo, revision)):
        return folder
    with _worded(repo):
        with contextlib.suppress(HfHubHTTPError, EntryNotFoundError):  # some mirrors serve no file listing
            snapshot_download(repo, revision=revision, allow_patterns=_WANTED, ignore_patterns=["*/*"])
            if folder := cached(repo, revision):
                return folder
        return _fetch_by_name(repo, revision)


def fetch_settings(repo: str, revision: str | None = None) -> Path:
    """The config and the tokenizer, without the weights."""
    with _worded(repo):
        folder = Path(str(hf_hub_download(repo, CONFIG, revision=revision))).parent
        for name in _BY_NAME:
            with contextlib.suppress(EntryNotFoundError):
                hf_hub_download(repo, name, revision=revision)
    return folder


@contextlib.contextmanager
def _worded(repo: str) -> Iterator[None]:
    try:
        yield
    except GatedRepoError as cause:
        raise error("model_unavailable.gated", model=repo) from cause
    except RepositoryNotFoundError as cause:
        raise error("model_unavailable.unknown", model=repo) from cause
    except (HfHubHTTPError, EntryNotFoundError) as cause:
        raise error("model_unavailable.network", model=repo) from cause


def _fetch_by_name(repo: str, revision: str | None) -> Path:
    folder = fetch_settings(repo, revision)
    for name in weight_files(folder):
        try:
            hf_hub_download(repo, name, revision=revision)
        except EntryNotFoundError as cause:
            raise error("model_unavailable.weights", model=repo, file=name) from cause
    return folder
