"""The child process that `shapes.build` starts."""

import os
import shutil
from pathlib import Path

from webui.cli.selftest.shapes import BuildRequest
from webui.system.children import child_main
from webui.system.devices import device_environment


def _build(request_json: str, _: Path) -> None:
    request = BuildRequest.model_validate_json(request_json)
    # As for a job: this card is the only one that torch sees, whatever its number.
    os.environ.update(device_environment({request.device: 0}))
    # Imported here, so that a torch that does not load is reported with its cause.
    from webui.cli.selftest.random_weights import write_model

    device_type = request.device.partition(":")[0]
    for wanted in request.models:
        draft = request.parent / f".draft-{wanted.name}"
        shutil.rmtree(draft, ignore_errors=True)  # as a build that was stopped leaves it
        write_model(wanted, draft, device_type)
        draft.rename(request.parent / wanted.name)


if __name__ == "__main__":
    child_main(_build)
