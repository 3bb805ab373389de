"""The hook's options, and their form on a command line."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self


@dataclass(frozen=True)
class HookOptions:
    agent: str | None = None
    """By default, the client's own: `claude`, `codex` or `gemini`."""
    tool: str | None = None
    """By default `claude_code` if the project has that tool, and else `coding`."""
    approve: bool = False
    """Whether allowed calls that only read skip the client's own permission prompt."""
    ungoverned: Sequence[str] = ()
    timeout: float = 20
    url: str | None = None

    def words(self) -> list[str]:
        named = {"agent": self.agent, "tool": self.tool, "url": self.url}
        return [
            f"--timeout={self.timeout:g}",
            *(f"--{name}={value}" for name, value in named.items() if value),
            *["--approve"] * self.approve,
            *(f"--ungoverned={pattern}" for pattern in self.ungoverned),
        ]

    @classmethod
    def from_words(cls, words: Sequence[str]) -> Self:
        """Read what `words` wrote. Raises TypeError or ValueError for anything else."""
        given: dict[str, Any] = {"ungoverned": []}
        for name, _, value in (word.removeprefix("--").partition("=") for word in words):
            if name == "ungoverned":
                given[name].append(value)
            else:
                given[name] = float(value) if name == "timeout" else name == "approve" or value
        return cls(**given)
