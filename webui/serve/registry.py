"""The engines, and which of them a model gets by default."""

from functools import cache

from webui.core.plugins import discover
from webui.models.locate import Source
from webui.serve.engine import Engine


@cache
def engines() -> dict[str, Engine]:
    return discover("webui.serve.engines", "ENGINE")


def engine_for_format(model_format: str) -> Engine:
    return next(engine for engine in engines().values() if model_format in engine.formats)


def default_engine(source: Source) -> Engine:
    """Returns the engine that needs the least to serve this model. Checks and chats use it."""
    return engine_for_format(source.format)


def gpu_engine() -> Engine:
    """Returns the engine that a deployment on a GPU prefers. It may not be installed."""
    return next(engine for engine in engines().values() if engine.is_fastest_on_gpu)


def installed_gpu_engine() -> Engine | None:
    engine = gpu_engine()
    return engine if engine.is_installed() else None
