"""The scripted model `demo:script`. The calls that each demo agent tries are fixed here.

All that it reports comes from the tools' real results, so it follows edits to the project.
"""

import re
from collections.abc import Callable
from typing import Any

from reachgate.agents.conversation import Prompt
from reachgate.base.values import Json
from reachgate.formats.turns import ToolCall, Turn

_TICKET = re.compile(r"T-[0-9]+")
_SHARED_CURSOR = re.compile(r"(\w+) = .*\.cursor\(\)")
_STOP_WORDS = {"the", "api", "sometimes", "returns", "under", "requests", "show", "without", "two"}


async def play(prompt: Prompt) -> Turn:
    script = _SCRIPTS.get(prompt.agent_id)
    if script is None:
        raise LookupError(f"the demo's script has no part for {prompt.agent_id}. Use --model.")
    return script(prompt)


def _triage(prompt: Prompt) -> Turn:
    named = _TICKET.search(prompt.opening)
    if named is None:
        raise LookupError("the demo's script needs a request that names a ticket, such as T-1042.")
    if not prompt.rounds:
        return _calls("I will read the ticket.", ("issue_tracker.get_ticket", {"ticket": named[0]}))
    [reply] = prompt.rounds[0].replies
    if not (rows := _found(reply, "rows")):
        return Turn(f"{named[0]} could not be read. {reply.get('message', 'It does not exist.')}")
    id, title, english, body = rows[0]
    keywords = [word for word in re.findall(r"\w+", english.lower()) if word not in _STOP_WORDS]
    code = re.findall(r"`(\w+)`", body)
    return Turn(f"{id} {title}\nKeywords: {', '.join(keywords)}\nCode: {', '.join(code)}")


def _diagnose(prompt: Prompt) -> Turn:
    rounds, names = prompt.rounds, _listed(prompt, "Code")
    if not rounds and names:
        return _calls(
            "I will look for what the ticket names.", *(_search(n, "main") for n in names)
        )
    if not rounds or all(reply["status"] != "done" for reply in rounds[0].replies):
        return Turn("Cause: unknown. I could not search the code.")
    matches = [match for reply in rounds[0].replies for match in _found(reply, "matches")]
    problem = next((match for match in matches if _SHARED_CURSOR.match(match["text"])), None)
    if problem is None:
        places = ", ".join(dict.fromkeys(f"{match['path']}:{match['line']}" for match in matches))
        return Turn(f"Cause: none that this script knows. Seen on main: {places or 'nothing'}.")
    name = problem["text"].split()[0]
    if len(rounds) == 1:
        searches = (_search(name, branch) for branch in ("release", "dev"))
        return _calls(f"Every request shares {name}. Which other branches have it?", *searches)
    advice = f"Drop {name}, and give each request a connection of its own."
    if len(rounds) == 2:
        comment = {"ticket": _TICKET.findall(prompt.first_message)[0], "body": advice}
        return _calls("I will say so on the ticket.", ("issue_tracker.create_comment", comment))
    searches_elsewhere = zip(rounds[1].turn.calls, rounds[1].replies, strict=True)
    branches = [
        c.arguments["branch"] for c, reply in searches_elsewhere if _found(reply, "matches")
    ]
    posted = rounds[2].replies[0]["status"] == "done"
    return Turn(
        f"Cause: concurrent requests all use one cursor, on {' and '.join(['main', *branches])}.\n"
        f"  {problem['path']}:{problem['line']}  {problem['text']}\n"
        f"Advice: {advice}\n"
        + ("  (It is on the ticket too.)" if posted else "  (I could not put this on the ticket.)")
    )


def _find_similar(prompt: Prompt) -> Turn:
    keywords = _listed(prompt, "Keywords")
    if not prompt.rounds and keywords:
        search = "knowledge_base.query", {"query": " ".join(keywords)}
        return _calls("I will look for tickets like it.", search)
    if not prompt.rounds or (reply := prompt.rounds[0].replies[0])["status"] != "done":
        return Turn("Similar tickets: I could not search for any.")
    titles = dict.fromkeys(hit["title"] for hit in _found(reply, "results"))
    return Turn("Similar tickets:" + ("".join(f"\n  {title}" for title in titles) or " none."))


def _report(prompt: Prompt) -> Turn:
    return Turn("\n".join(prompt.inputs.values()))


def _calls(text: str, *calls: tuple[str, Json]) -> Turn:
    return Turn(text, [ToolCall(None, name, arguments) for name, arguments in calls])


def _search(keyword: str, branch: str) -> tuple[str, Json]:
    return "code_repo.search_code", {"keyword": keyword, "branch": branch}


def _found(reply: Json, key: str) -> list[Any]:
    result = reply.get("result")
    return list(result.get(key, ())) if isinstance(result, dict) else []


def _listed(prompt: Prompt, heading: str) -> list[str]:
    """The words of one line of the triage agent's output."""
    line = re.search(rf"^{heading}: (.*)", prompt.inputs.get("triage_agent", ""), re.MULTILINE)
    return re.findall(r"\w+", line[1]) if line else []


_SCRIPTS: dict[str, Callable[[Prompt], Turn]] = {
    "triage_agent": _triage,
    "diagnostic_agent": _diagnose,
    "knowledge_agent": _find_similar,
    "report_agent": _report,
}
