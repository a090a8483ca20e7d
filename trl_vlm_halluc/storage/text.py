"""Reading a user's text file, however their editor, spreadsheet or shell saved it."""

import io
from pathlib import Path

lazy import chardet

from trl_vlm_halluc.errors import InputError
from trl_vlm_halluc.storage.files import StrPath

MAX_BYTES = 4 * 10**9
# A short file fits many code pages, so the choice is among those that people here write.
_ENCODINGS = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252")


def read_text(path: StrPath, max_bytes: int = MAX_BYTES) -> str:
    """The text of a UTF-8, UTF-16 or Windows-1252 file, with no byte-order mark and with "\\n" for each line end."""
    try:
        if Path(path).stat().st_size > max_bytes:
            limit = f"{max_bytes // 10**9} GB" if max_bytes >= 10**9 else f"{max_bytes // 10**6} MB"
            raise InputError(f"{path} is larger than the limit of {limit}.")
        data = Path(path).read_bytes()
        encoding = chardet.detect(data, max_bytes=len(data) + 1, include_encodings=_ENCODINGS)["encoding"]
        if encoding is None:
            raise InputError(f"{path} is not a text file. Save it as CSV or JSON, in UTF-8.")
        return io.TextIOWrapper(io.BytesIO(data), encoding).read()
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8, UTF-16 or Windows-1252 text (byte {error.start}).") from error
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}.") from error
