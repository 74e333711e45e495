"""Write options.md, and the Python package's option types, from the specs: `python docs/options.py`."""

from pathlib import Path
from typing import Literal, get_args, get_origin

from webui.core.fields import Options, flag, value_hint, value_type
from webui.export.config import ExportSpec
from webui.kinds.api.kind import ApiSpec
from webui.kinds.deploy.spec import DeploySpec
from webui.kinds.evaluate.spec import EvalSpec
from webui.kinds.generate.spec import GenerateSpec
from webui.kinds.merge.spec import MergeSpec
from webui.kinds.predict.spec import PredictSpec
from webui.kinds.publish.spec import PublishSpec
from webui.kinds.update.spec import UpdateSpec
from webui.kinds.verify.spec import VerifySpec
from webui.training.config import TrainSpec

PAGE = Path(__file__).with_suffix(".md")
TYPES = Path(__file__).parents[1] / "tuneproof/options.py"
SPECS = (
    TrainSpec,
    GenerateSpec,
    MergeSpec,
    ExportSpec,
    DeploySpec,
    VerifySpec,
    EvalSpec,
    PredictSpec,
    UpdateSpec,
    PublishSpec,
)
TYPES_HEAD = '''"""The keyword arguments of each function. `python docs/options.py` writes this file from the specs."""

from collections.abc import Sequence
from typing import Literal, TypedDict

from tuneproof._inputs import Data, Model
'''


def render() -> str:
    lines = ["# Options", "", "Written by `python docs/options.py`. In a YAML file, `--lora-rank` is `lora_rank`."]
    for spec in (*SPECS, ApiSpec):
        lines += ["", f"## {spec.model_fields['kind'].default}", "", spec.__doc__ or "", ""]
        lines += ["| Option | Default | Meaning |", "| --- | --- | --- |"]
        for name in spec.options():
            info = spec.model_fields[name]
            shown = name.upper() if name == spec.positional else f"{flag(name)} {value_hint(info)}".strip()
            default = (
                "required"
                if info.is_required()
                else {"None": "", "[]": "", "False": "off"}.get(str(info.default), info.default)
            )
            lines.append("| `{}` | {} | {} |".format(shown.replace("|", "\\|"), default, info.description))
    return "\n".join(lines) + "\n"


def python_type(spec: type[Options], name: str) -> str:
    field = spec.model_fields[name]
    kind = value_type(field)
    if get_origin(kind) is Literal:
        written = "Literal[" + ", ".join(f'"{choice}"' for choice in get_args(kind)) + "]"
    elif kind in (bool, int, float):
        written = kind.__name__
    elif kind in (str, list):
        text = {"path": "Data", "source": "Data", "model": "Model"}.get(spec.facts(name).holds, "str")
        written = f"Sequence[{text}]" if kind is list else text
    else:
        written = "str"
    return f"{written} | None" if field.default is None else written


def render_types() -> str:
    lines = [TYPES_HEAD]
    for spec in SPECS:
        lines += ["", f"class {spec.model_fields['kind'].default.title()}(TypedDict, total=False):"]
        optional = [name for name in spec.options() if not spec.model_fields[name].is_required()]
        lines += [*(f"    {name}: {python_type(spec, name)}" for name in optional), ""]
    return "\n".join(lines)


if __name__ == "__main__":
    PAGE.write_text(render(), "utf-8")
    TYPES.write_text(render_types(), "utf-8")
