"""What a base model can do here, told from its settings before its weights are downloaded."""

from webui.core.i18n import Translator
from webui.core.problems import ProblemError
from webui.export.format import formats
from webui.models.family import families
from webui.models.locate import Source
from webui.models.size.shape import Shape
from webui.models.size.sizes import sizes_of
from webui.serve.launch import Launch
from webui.serve.registry import gpu_engine

Abilities = dict[str, bool]  # by a key under "ability" in locales/*/ui.yaml. What is not known is left out.


def abilities_of(source: Source, shape: Shape) -> Abilities:
    family = sizes_of(source.weights).family
    launch = Launch(source=source, name="base", engine=gpu_engine().name)
    abilities = {
        "tools": launch.takes_tools,
        "images": source.vision,
        "prefix_tree": not shape.needs_padding,
        "fused": shape.fused_kept > 0,
        "gguf": _exports_as_gguf(source),
    }
    has_obstacle = gpu_engine().model_obstacle(launch) is not None
    if has_obstacle or family.model_type in families():
        abilities["vllm"] = not has_obstacle
    return abilities


def _exports_as_gguf(source: Source) -> bool:
    try:
        formats()["gguf"].require_possible(source)
    except ProblemError:
        return False
    return True


def in_words(abilities: Abilities, words: Translator) -> str:
    sentences = []
    for key, wanted in (("has", True), ("lacks", False)):
        if names := [words(f"ui.ability.{name}") for name, has in abilities.items() if has == wanted]:
            sentences.append(words(f"ui.ability.{key}", names=words("ui.ability.separator").join(names)))
    return " ".join(sentences)
