"""Write options.md from the specs: `python docs/options.py`."""

from pathlib import Path

from webui.fields import flag, value_hint
from webui.specs import DeploySpec, EvalSpec, ExportSpec, MergeSpec, PublishSpec, TrainSpec, VerifySpec

PAGE = Path(__file__).with_suffix(".md")


def render() -> str:
    lines = ["# Options", "", "Written by `python docs/options.py`. In a YAML file, `--lora-rank` is `lora_rank`."]
    for spec in (TrainSpec, MergeSpec, ExportSpec, DeploySpec, VerifySpec, EvalSpec, PublishSpec):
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
