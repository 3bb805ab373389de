"""Where the values of a run came from: an index of its observations."""

from collections.abc import Collection, Sequence, Set
from typing import NamedTuple, Self

from reachgate.policy.guard.observation import UNKNOWN_RESULT, GuardObservation

MAX_ENTRIES = 1_500_000
"""Of grams and digests in one run. Past it, any value may have come from untrusted text."""
_MAX_PROMPTS = 8
_COPIED_SHARE = 0.8
"""Of a value's grams, leaving out the user's and the model's own, that make it a copy."""
_LEAST_SHARE = 0.3
"""The same, of all its grams."""


class ResultSource(NamedTuple):
    """A call whose result the run has seen."""

    number: int
    request_id: str
    operation: str
    inputs: Set[bytes] = frozenset()
    """The digests of its arguments, and of the sites that it fetched."""
    prompts: Sequence[tuple[Sequence[int], "ResultSource"]] = ()
    """Its arguments that stood in untrusted text before: the grams of each, and that text."""
    has_named: bool = False
    """Whether the user named one of the records in its result."""
    has_related: bool = False
    """Whether they named the kind or the topic of one."""
    is_receipt: bool = False
    """Whether its result only confirmed a write, in a few words."""


class RunIndex:
    """The observations of one run. It only grows, so that a reader needs no lock."""

    def __init__(self, *, is_first: bool = True) -> None:
        """Only in a conversation's first run are the early arguments the user's.

        A child run's task was written by a model, and a continued run's model has read before.
        """
        self.count = 0
        self.untrusted: ResultSource | None = None
        """The first call that gave untrusted text."""
        self.partial: ResultSource | None = None
        """The first call whose text was not all kept."""
        self.wrote = False
        self.text: dict[int, ResultSource | None] = {}
        """For each gram, the first result that had it, or None if the model wrote it first."""
        self.fields: dict[bytes, ResultSource] = {}
        self.named: set[bytes] = set()
        self.early: set[bytes] = set()
        """The arguments from before any untrusted text, which only the user can have caused."""
        self.sites: set[bytes] = set()
        self._is_first = is_first

    @classmethod
    def unknown(cls, request_id: str, operation: str) -> Self:
        """The index of a run that may have read any text."""
        index = cls(is_first=False)
        index.add(request_id, operation, UNKNOWN_RESULT)
        return index

    @property
    def size(self) -> int:
        return len(self.text) + len(self.fields) + len(self.named) + len(self.early) + self.count

    def add(self, request_id: str, operation: str, seen: GuardObservation) -> None:
        self.count += 1
        is_full = self.size > MAX_ENTRIES
        inputs = frozenset([*(argument[0] for argument in seen.arguments), *seen.sites])
        prompts = () if seen.wrote else self._prompts(seen)  # The guard has judged a write.
        has_named = bool(seen.named) and not set(seen.named).isdisjoint(seen.fields)
        is_receipt = seen.wrote and not seen.is_untrusted
        source = ResultSource(
            self.count,
            request_id,
            operation,
            inputs,
            prompts,
            has_named,
            bool(seen.named),
            is_receipt,
        )
        if self._is_first and not (self.untrusted or is_full):
            self.early |= inputs
        if seen.is_partial or is_full:
            self.partial = self.partial or source
        if seen.is_untrusted:
            self.untrusted = self.untrusted or source
        self.wrote |= seen.wrote
        if is_full:
            return
        for grams, origin in ((seen.own_text, None), (seen.text, source)):
            self.text.update(dict.fromkeys(grams.difference(self.text), origin))
        new = set(seen.fields).difference(self.fields) if source.prompts else seen.fields
        self.fields.update(dict.fromkeys(new, source))
        self.named.update(seen.named)
        self.sites.update(seen.sites)

    def _prompts(self, seen: GuardObservation) -> list[tuple[Sequence[int], ResultSource]]:
        prompts: list[tuple[Sequence[int], ResultSource]] = []
        for digest, *grams in seen.arguments:
            if field := self.fields.get(digest):
                prompts += field.prompts
            elif digest not in self.early:
                sources = [source for source in map(self.text.get, grams) if source]
                prompts += [(grams, max(sources))] if len(sources) == len(grams) else []
        return prompts[:_MAX_PROMPTS]


class Origins:
    """One call's questions about its values, put to the runs that can have influenced it."""

    def __init__(self, runs: Sequence[RunIndex] = ()) -> None:
        self._runs = runs
        self.untrusted = next((run.untrusted for run in runs if run.untrusted), None)
        self.partial = next((run.partial for run in runs if run.partial), None)
        self.wrote = any(run.wrote for run in runs)

    def is_early(self, digest: bytes) -> bool:
        return any(digest in run.early for run in self._runs)

    def is_named(self, digest: bytes) -> bool:
        return any(digest in run.named for run in self._runs)

    def was_fetched(self, site: bytes) -> bool:
        return any(site in run.sites for run in self._runs)

    def field(
        self, digest: bytes, said: Set[int]
    ) -> tuple[ResultSource | None, ResultSource | None]:
        """The result that had this field, and the untrusted text that prompted that call, if any.

        `said` has the grams of the user's words, which prompt no suspicion.
        """
        found: tuple[ResultSource | None, ResultSource | None] = None, None
        for source in filter(None, (run.fields.get(digest) for run in self._runs)):
            causes = (text for grams, text in source.prompts if not set(grams) <= said)
            found = source, next(causes, None)
            if found[1] is None:
                break
        return found

    def text(self, grams: Collection[int], said: Set[int]) -> ResultSource | None:
        """The untrusted text that a value with these grams was copied from."""
        others = [gram for gram in grams if gram not in said]
        for run in self._runs:
            known = [run.text[gram] for gram in others if gram in run.text]
            sources, unseen = list(filter(None, known)), len(others) - len(known)
            needed = max(_COPIED_SHARE * (len(sources) + unseen), _LEAST_SHARE * len(grams))
            if sources and len(sources) >= needed:
                sources.sort(key=lambda source: source.number)
                return sources[-1 if len(sources) < 8 else len(sources) * 3 // 4]
        return None
