"""A revision as it is stored, and its id.

A snapshot is three lines of JSON: the declarations, the `FILE:LINE` of each rule, and those of
agents, limits and sharing. The id is a digest of the first line alone, so that moving a rule does
not change it. Snapshots of earlier versions are one line, with the rules' positions inside it.
"""

import hashlib
import json
from collections.abc import Iterator, Mapping
from typing import Any

from reachgate.base.masking import Mask
from reachgate.base.secrets import literal_credentials
from reachgate.policy.declarations import Declarations


def write_snapshot(declarations: Declarations, others: Mapping[str, str]) -> str:
    """The declarations as text. A credential that is written out is masked."""
    declared = dict(sorted(declarations.model_dump(mode="json", exclude_unset=True).items()))
    for kind in declared.keys() & {"people", "tools", "agents", "teams"}:
        declared[kind] = dict(sorted(declared[kind].items()))
    holders = [(declared, "settings"), *((tool, "config") for tool in declared["tools"].values())]
    for holder, key in holders:
        if key in holder:
            holder[key] = Mask(secret for _, secret in literal_credentials(holder[key]))(
                holder[key]
            )
    positions = [rule.pop("where", None) for rule in _rules(declared)]
    lines = json.dumps(declared, ensure_ascii=False), json.dumps(positions), json.dumps(others)
    return "\n".join(lines)


def read_snapshot(snapshot: str) -> Declarations:
    content, _, positions = snapshot.partition("\n")
    if positions:
        declared = json.loads(content)
        for rule, where in zip(
            _rules(declared), json.loads(positions.partition("\n")[0]), strict=True
        ):
            rule.update({"where": where} if where else {})
        content = json.dumps(declared)
    return Declarations.model_validate_json(content)


def read_positions(snapshot: str) -> dict[str, str]:
    """What `Loader.positions` gave, if the snapshot has that."""
    lines = snapshot.split("\n")
    return {id: str(where) for id, where in json.loads(lines[2]).items()} if lines[2:] else {}


def is_earlier_format(snapshot: str) -> bool:
    """Whether an earlier version wrote a snapshot, which then says nothing about links."""
    return "\n" not in snapshot


def revision_of(snapshot: str) -> str:
    """The id of a revision."""
    return hashlib.sha256(snapshot.encode().partition(b"\n")[0]).hexdigest()[:20]


def _rules(declared: dict[str, Any]) -> Iterator[dict[str, Any]]:
    tools = declared.get("tools", {}).values()
    operations = (each for tool in tools for each in tool.get("operations", {}).values())
    for holder in (*operations, *declared.get("agents", {}).values()):
        yield from holder.get("policies", ())
