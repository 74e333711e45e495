"""Write options.md from the specs: `python docs/options.py`."""

from pathlib import Path

from webui.core.fields import flag, value_hint
from webui.kinds.deploy.spec import DeploySpec
from webui.kinds.evaluate.spec import EvalSpec
from webui.kinds.export.spec import ExportSpec
from webui.kinds.generate.spec import GenerateSpec
from webui.kinds.merge.spec import MergeSpec
from webui.kinds.publish.spec import PublishSpec
from webui.kinds.train.spec import TrainSpec
from webui.kinds.verify.spec import VerifySpec

PAGE = Path(__file__).with_suffix(".md")


def render() -> str:
    lines = ["# Options", "", "Written by `python docs/options.py`. In a YAML file, `--lora-rank` is `lora_rank`."]
    for spec in (TrainSpec, GenerateSpec, MergeSpec, ExportSpec, DeploySpec, VerifySpec, EvalSpec, PublishSpec):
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


if __name__ == "__main__":
    PAGE.write_text(render(), "utf-8")
