"""A redaction: all that the `redact` settings which apply to one call ask for."""

from collections.abc import Iterable, Mapping, Set
from dataclasses import dataclass, field

from reachgate.policy.declarations.redact import RedactSpec
from reachgate.policy.personal.kinds import RedactStyle


@dataclass(frozen=True)
class Redaction:
    """The kinds of personal data to hide, and how to hide each."""

    styles: Mapping[str, RedactStyle] = field(default_factory=dict)
    """By kind. The name of a user's pattern is a kind too."""
    patterns: frozenset[tuple[str, str]] = frozenset()
    labels: frozenset[tuple[str, str]] = frozenset()
    """Each kind with a label that a find of it gives the run."""
    exempt: frozenset[tuple[str, str]] = frozenset()
    """Each kind with a field in which it is not looked for."""

    @classmethod
    def of(cls, specs: Iterable[RedactSpec]) -> "Redaction":
        redaction = cls()
        for spec in specs:
            kinds = [*spec.kinds, *spec.patterns]
            labels = frozenset((kind, label) for kind in kinds for label in spec.labels)
            styles = dict.fromkeys(kinds, spec.as_)
            exempt = frozenset((kind, name) for kind in kinds for name in spec.except_)
            redaction |= cls(styles, frozenset(spec.patterns.items()), labels, exempt)
        return redaction

    def __bool__(self) -> bool:
        return bool(self.styles)

    def __or__(self, other: "Redaction") -> "Redaction":
        """Combine two redactions. Where they hide a kind differently, the stricter style wins."""
        if not (self and other):
            return self or other
        styles = {**self.styles, **other.styles}
        styles |= {k: s for k, s in self.styles.items() if styles[k].is_weaker_than(s)}
        exempt = (self.exempt & other.exempt) | self._exempt_beside(other)
        exempt |= other._exempt_beside(self)
        return Redaction(styles, self.patterns | other.patterns, self.labels | other.labels, exempt)

    def _exempt_beside(self, other: "Redaction") -> frozenset[tuple[str, str]]:
        return frozenset(each for each in self.exempt if each[0] not in other.styles)

    def refined_by(self, other: "Redaction") -> "Redaction":
        """Combine two redactions. The other's style and exempt fields win for its kinds."""
        both, exempt = self | other, other.exempt | self._exempt_beside(other)
        return Redaction({**both.styles, **other.styles}, both.patterns, both.labels, exempt)

    @property
    def has_tokens(self) -> bool:
        return RedactStyle.TOKEN in self.styles.values()

    @property
    def all_labels(self) -> frozenset[str]:
        return frozenset(label for _, label in self.labels)

    def labels_for(self, found: Set[str]) -> frozenset[str]:
        return frozenset(label for kind, label in self.labels if kind in found)

    def fields(self) -> list[list[tuple[str, str]]]:
        """The redaction as JSON values that are equal for equal redactions."""
        return list(map(sorted, (self.styles.items(), self.patterns, self.labels, self.exempt)))


NO_REDACTION = Redaction()
