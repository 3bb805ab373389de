"""Text files in one folder, the tool's `root`."""

import os
import threading
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from reachgate.adapters.base import Adapter, Invocation, Site
from reachgate.adapters.edits import only_edits
from reachgate.adapters.errors import Misconfigured, ToolError
from reachgate.adapters.files import disk
from reachgate.adapters.files.names import check_names
from reachgate.adapters.files.operations import OPERATIONS
from reachgate.adapters.files.view import FolderView
from reachgate.adapters.text import MAX_FILE_BYTES, page
from reachgate.adapters.threads import in_thread
from reachgate.base.text import quote
from reachgate.policy.declarations.tools import OperationSpec
from reachgate.policy.operations import Operation

# A move reserves its destination and then renames. A write in between would be lost.
_write_lock = threading.Lock()


class FilesAdapter(Adapter):
    direct_reads = {"search": "read"}
    masks_before_cutting = True

    @classmethod
    def operations(cls, site: Site) -> dict[str, OperationSpec]:
        return only_edits(OPERATIONS, site.tool)

    @classmethod
    def vet(cls, site: Site, operation: Operation, arguments: Mapping[str, Any]) -> None:
        if site.root:
            check_names(site.root, operation.short_name, arguments)

    async def call(self, invocation: Invocation) -> Any:
        root = await in_thread(self._root)
        view = FolderView(root, invocation)
        try:
            return await in_thread(self._call, invocation, root, view)
        except OSError as error:
            names = " to ".join(quote(resource.name) for resource in invocation.resources)
            raise ToolError(f"{names}: {error.strerror or error}.") from None
        finally:
            view.abandoned.set()

    async def probe(self) -> None:
        await in_thread(self._root)

    def _root(self) -> Path:
        root = self.site.root
        if root is None or not root.is_dir() or not os.access(root, os.X_OK):
            raise Misconfigured(f"its root, {self.site.tool.root}, is not a folder it can enter.")
        return root

    def _call(self, invocation: Invocation, root: Path, view: FolderView) -> Any:
        arguments, operation = invocation.arguments, invocation.operation.short_name
        path = Path(arguments["source" if operation == "move" else "path"])
        if not path.is_relative_to(root):
            raise ToolError("The tool's root has just been moved. Try again.")
        name = view.name(path)
        match operation:
            case "read":
                return page(name, disk.read(path, MAX_FILE_BYTES + 1), arguments, view.access.mask)
            case "list":
                return view.listing(path)
            case "search":
                return view.search(path, self.secrets.mask)
        if path == root:
            raise ToolError("That is the top folder itself. Name something in it.")
        checked_as_folder = invocation.resources[0].subtree
        if operation == "write":
            return {"path": name} | _write(path, arguments["content"].encode(), view)
        if operation == "delete":
            disk.delete(path, checked_as_folder=checked_as_folder)
            return {"path": name, "deleted": True}
        return _move(path, Path(arguments["destination"]), view, checked_as_folder)


def _write(path: Path, data: bytes, view: FolderView) -> dict[str, Any]:
    status = disk.status(path) if path.is_file() else None
    linked = status if status and status.st_nlink > 1 else None
    kept = linked if linked and view.may_write_every_name(linked) else None
    with _write_lock:
        result = {"bytes": len(data), "created": disk.write(path, data, kept)}
    note = "The file had hard links that you may not write. They keep the old content."
    return result | ({"note": note} if linked and not kept else {})


def _move(
    source: Path, destination: Path, view: FolderView, checked_as_folder: bool
) -> dict[str, Any]:
    if destination.is_relative_to(source):
        raise ToolError("The destination is the source, or is inside it.")
    if view.move_reveals(source, destination):
        raise ToolError(
            f"You may not read all of {quote(view.name(source))}, so you cannot move it to where "
            "you or others could."
        )
    with _write_lock:
        disk.move(source, destination, checked_as_folder=checked_as_folder)
    return {"source": view.name(source), "destination": view.name(destination)}


ADAPTER = FilesAdapter
