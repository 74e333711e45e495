"""Which models can be written as GGUF. It is known without torch."""

from webui.core.problems import error
from webui.models.family import families
from webui.models.folder import layers_without_kv_cache, text_config
from webui.models.locate import Source
from webui.models.size.sizes import sizes_of


def require_known_to_gguf_writer(source: Source) -> None:
    sizes = sizes_of(source.weights)
    model_type = sizes.family.model_type
    if not sizes.family.gguf_architecture:
        known = [name.removesuffix("_text") for name, family in families().items() if family.gguf_architecture]
        raise error("export_unsupported.family", type=model_type, known=known)
    if sizes.family.has_gguf_only_if_dense and (sizes.experts or layers_without_kv_cache(text_config(source.weights))):
        raise error("export_unsupported.gguf_experts", type=model_type)
