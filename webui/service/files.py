"""The files that were uploaded through the API. Each has a folder among the workspace's data, so the page lists it."""

import re
import secrets
import shutil
import time
from pathlib import Path
from typing import BinaryIO

from pydantic import BaseModel

from webui.core.fields import as_name
from webui.core.workspace import Workspace, flush, read_json, write_json
from webui.serve.protocol.errors import ApiError
from webui.serve.protocol.requests import Json

PURPOSE = "fine-tune"
_RECORD = ".upload.json"  # written last, so that half a file is never listed
_ID = re.compile(r"file-(?P<folder>[0-9a-f]{12})")
_ID_BYTES = 6
_MAX_FILENAME_CHARACTERS = 255


def file_object(file_id: str, filename: str, size: int, created_at: float, purpose: str) -> Json:
    return {
        "id": file_id,
        "object": "file",
        "bytes": size,
        "created_at": int(created_at),
        "filename": filename,
        "purpose": purpose,
        "status": "processed",
    }


class Upload(BaseModel):
    id: str
    filename: str  # as the client gave it
    stored_name: str
    size: int
    created_at: float

    def public(self) -> Json:
        return file_object(self.id, self.filename, self.size, self.created_at, PURPOSE)


class Uploads:
    def __init__(self, workspace: Workspace) -> None:
        self._root = workspace.datasets

    def add(self, filename: str, content: BinaryIO) -> Upload:
        folder = self._root / secrets.token_hex(_ID_BYTES)
        suffix = Path(filename).suffix.lstrip(".")
        file = folder / f"{as_name(Path(filename).stem)}.{as_name(suffix) if suffix else 'jsonl'}"
        folder.mkdir()
        try:
            with file.open("wb") as copy:
                shutil.copyfileobj(content, copy)
            flush(folder)
            upload = Upload(
                id=f"file-{folder.name}",
                filename=filename[:_MAX_FILENAME_CHARACTERS],
                stored_name=file.name,
                size=file.stat().st_size,
                created_at=time.time(),
            )
            write_json(folder / _RECORD, upload.model_dump())
        except OSError:
            shutil.rmtree(folder)
            raise
        return upload

    def newest_first(self) -> list[Upload]:
        records = (read_json(record) for record in self._root.glob(f"*/{_RECORD}"))
        uploads = [Upload.model_validate(record) for record in records if record]
        return sorted(uploads, key=lambda upload: upload.created_at, reverse=True)

    def get(self, file_id: str, param: str = "file_id") -> Upload:
        match = _ID.fullmatch(file_id)
        record = read_json(self._root / match["folder"] / _RECORD) if match else None
        if not record:
            raise ApiError(404, f"There is no file {file_id[:100]!r}.", "not_found", param)
        return Upload.model_validate(record)

    def path(self, upload: Upload) -> Path:
        return self._root / upload.id.removeprefix("file-") / upload.stored_name

    def delete(self, upload: Upload) -> None:
        folder = self.path(upload).parent
        (folder / _RECORD).unlink(missing_ok=True)
        shutil.rmtree(folder, ignore_errors=True)
