"""A replay as one HTML file that needs nothing else: no script, no font, no request."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import jinja2

from reachgate.audit import timeline
from reachgate.base.text import count, visible
from reachgate.store import calls
from reachgate.store.engine.transaction import Transaction
from reachgate.store.tables.runs import StoredRun

MAX_SHOWN = 100_000
"""The most characters shown of one value. `replay --json` has all of it."""


def html(tx: Transaction, root: StoredRun) -> Iterator[str]:
    """Render the page, piece by piece."""
    pages = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    pages.filters |= {"shown": _shown, "count": count}
    statuses, agents, revisions = Counter[str](), {root.agent_id: None}, dict[str, None]()
    for call in calls.matching(tx, calls.Selection(run_id=root.id)):
        statuses[call.status] += 1
        agents[call.agent_id] = revisions[call.decided.revision] = None
    return pages.get_template("report.html").generate(
        run=root,
        steps=timeline.steps(tx, root),
        statuses=statuses,
        agents=list(agents),
        revisions=list(revisions),
    )


def _shown(value: object) -> str:
    """A value as text. Characters that hide or reorder text are escaped, as in a terminal."""
    text = timeline.format_value(value)
    if len(text) > 100:
        text = timeline.format_value(value, indent=2)
    if len(text) > MAX_SHOWN:
        text = f"{text[:MAX_SHOWN]}\n… and {count(len(text) - MAX_SHOWN, 'more character')}"
    lines = text.replace("\r\n", "\n").expandtabs(4).split("\n")
    return "\n".join("\u3000".join(map(visible, line.split("\u3000"))) for line in lines)
