"""A diff as text for a terminal, and as Markdown for a pull request."""

import re
from collections.abc import Callable, Iterator, Sequence

from reachgate.base.enums import Verdict
from reachgate.base.text import series, visible
from reachgate.control.diff.difference import Diff, Difference, Direction
from reachgate.policy.analysis.examples import Example
from reachgate.policy.people import Approvers

VERDICT_WORDS = {Verdict.ALLOW: "allowed", Verdict.ASK: "held", Verdict.DENY: "denied"}
Signers = Callable[[Sequence[str]], Sequence[str]]
"""Gives the people who have already agreed for a group of owners."""


def as_text(found: Diff, signers: Signers | None = None) -> str:
    lines = [_summary(found)]
    for direction, differences in _sections(found):
        lines += ["", f"{direction.capitalize()}:"]
        for difference in differences:
            lines.append(f"  {visible(str(difference))}")
            lines += (f"    {visible(line)}" for line in difference.changed_lines)
            lines += (f"    {detail}" for detail in _details(difference, visible, signers))
    return "\n".join(lines)


def as_markdown(found: Diff) -> str:
    """Render a diff as Markdown. Nothing that users wrote becomes a link, a tag or a mention."""
    lines = [f"**{_summary(found)}**"]
    if found.owners:
        lines += ["", f"Who must agree: {_owners(found.owners, escape)}."]
    for direction, differences in _sections(found):
        lines += ["", f"### {direction.capitalize()}", ""]
        for difference in differences:
            lines.append(f"- {escape(str(difference))}")
            if changed := difference.changed_lines:
                lines += (f"  {line}" for line in code_block(changed, "diff"))
            lines += (f"  - {detail}" for detail in _details(difference, escape))
    return "\n".join(lines)


def escape(text: str) -> str:
    """Escape a text, so that Markdown shows it literally.

    GitHub and GitLab find mentions and references after they remove backslashes, so a space of no
    width follows the sign that starts one.
    """
    escaped = re.sub(
        r"[\\`*_\[\]<>|~&$:]|(?<=www)\.|^[-+]|(?<=\d)[.)](?= )", r"\\\g<0>", visible(text)
    )
    return re.sub(r"[@#]|[!%](?=\w)", r"\g<0>&#8203;", escaped)


def code_block(lines: list[str], language: str = "") -> list[str]:
    """Put lines in a fenced Markdown block."""
    fence = "`" * max(3, *(len(ticks) + 1 for ticks in re.findall("`*", "\n".join(lines))))
    return [fence + language, *map(visible, lines), fence]


def _summary(found: Diff) -> str:
    return f"From {found.before} to {found.after}: this {found.direction}."


def _sections(found: Diff) -> Iterator[tuple[Direction, list[Difference]]]:
    for direction in Direction:
        if differences := [each for each in found.differences if each.direction is direction]:
            yield direction, differences


def _details(
    difference: Difference, mark: Callable[[str], str], signers: Signers | None = None
) -> Iterator[str]:
    if difference.example:
        yield _example(difference.example, mark)
    elif difference.possibly:
        yield "Possibly: no example call was found."
    missing = []
    for group in difference.owners:
        if names := signers and signers(group):
            yield f"Signed for {_owners([group], mark)} by {series(map(mark, names), 'and')}."
        else:
            missing.append(group)
    if missing:
        yield f"Needs {_owners(missing, mark)}."


def _example(example: Example, mark: Callable[[str], str]) -> str:
    assert example.before and example.verdict
    call = f"{mark(str(example))} by {mark(example.agent_id)}"
    if circumstances := ", ".join(example.circumstances()):
        call += f" ({mark(circumstances)})"
    return (
        f"{call} was {VERDICT_WORDS[example.before]}, and is now {VERDICT_WORDS[example.verdict]}."
    )


def _owners(owners: Approvers, mark: Callable[[str], str]) -> str:
    return series((series(map(mark, group)) or "an admin" for group in owners), "and")
