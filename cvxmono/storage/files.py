"""JSON documents with a format, a version and a digest, and a save that never leaves half a file."""

import hashlib
import json
import math
import os
import shutil
from collections.abc import Collection
from pathlib import Path
from typing import Any

import numpy as np

from ..errors import CertificateError


def dumps(kind: str, version: int, content: Any) -> str:
    """The text of a document of this kind, such as "certificate"."""
    document = {"format": f"cvxmono-{kind}", "version": version, "sha256": digest(content), kind: content}
    return json.dumps(document, allow_nan=False)


def loads(kind: str, versions: Collection[int], text: str | bytes) -> tuple[int, Any]:
    """The version and the content of an undamaged document."""
    try:
        document = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise CertificateError(f"The {kind} is truncated, or is not JSON: {error}") from error
    if not isinstance(document, dict) or document.get("format") != f"cvxmono-{kind}":
        raise CertificateError(f'This is not a {kind}: it lacks "format": "cvxmono-{kind}".')
    if type(version := document.get("version")) is not int or version not in versions:
        raise CertificateError(
            f"The {kind} has the unknown version {version!r}. This release reads up to version {max(versions)}; "
            "a file from a later release needs an upgrade of cvxmono."
        )
    if digest(document.get(kind)) != document.get("sha256"):
        raise CertificateError(f"The {kind} was altered after it was saved: its SHA-256 digest does not match.")
    return version, document.get(kind)


def save(path: str | os.PathLike[str], content: bytes) -> None:
    """Replace a file only once the new one is on the disk. It keeps its mode, and a new file is private."""
    target = Path(path).resolve()
    draft = target.with_name(f".{target.name}.{os.urandom(6).hex()}.part")
    try:
        with open(draft, "xb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        if target.exists():
            shutil.copymode(target, draft)
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


def digest(content: Any) -> str:
    """The SHA-256 digest of JSON content in its canonical spelling."""
    return hashlib.sha256(json.dumps(content, sort_keys=True, separators=(",", ":")).encode()).hexdigest()


def write_numbers(values: Any) -> Any:
    """A number or an array with all its digits. JSON has no infinity, so that is the text "inf" or "-inf"."""
    array = np.asarray(values, dtype=float)
    if np.isfinite(array).all():
        return array.tolist()
    spelt = [value if math.isfinite(value) else str(value) for value in array.ravel().tolist()]
    return np.array(spelt, object).reshape(array.shape).tolist()


def read_numbers(values: Any) -> Any:
    """What `write_numbers` wrote."""
    array = np.array(values, dtype=float)
    return array if array.ndim else float(array)
