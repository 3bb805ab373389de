"""Making a change to a folder durable."""

import os
from pathlib import Path


def sync_folder(folder: Path) -> None:
    """Flush a folder's names to the disk. Windows has no way to do so."""
    if os.name == "posix":
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
