"""A redaction: all that the `redact` settings which apply to one call ask for."""

from collections.abc import Iterable, Mapping, Set
from dataclasses import dataclass, field

from reachgate.policy.declarations.redact import RedactSpec
from reachgate.policy.personal.kinds import RedactStyle


@dataclass(frozen=True)
class Redaction:
    styles: Mapping[str, RedactStyle] = field(default_factory=dict)
    """By kind. The name of a user's pattern is a kind too."""
    patterns: frozenset[tuple[str, str]] = frozenset()
    labels: frozenset[tuple[str, str]] = frozenset()
    """Each kind with a label that a find of it gives the run."""

    @classmethod
    def of(cls, specs: Iterable[RedactSpec]) -> "Redaction":
        redaction = cls()
        for spec in specs:
            kinds = [*spec.kinds, *spec.patterns]
            labels = frozenset((kind, label) for kind in kinds for label in spec.labels)
            styles = dict.fromkeys(kinds, spec.as_)
            redaction |= cls(styles, frozenset(spec.patterns.items()), labels)
        return redaction

    def __bool__(self) -> bool:
        return bool(self.styles)

    def __or__(self, other: "Redaction") -> "Redaction":
        """Both together. Where they hide a kind differently, the stricter style wins."""
        if not (self and other):
            return self or other
        styles = {**self.styles, **other.styles}
        styles |= {k: s for k, s in self.styles.items() if styles[k].is_weaker_than(s)}
        return Redaction(styles, self.patterns | other.patterns, self.labels | other.labels)

    def refined_by(self, other: "Redaction") -> "Redaction":
        """Both together, with the other's style for each kind that it names."""
        both = self | other
        return Redaction({**both.styles, **other.styles}, both.patterns, both.labels)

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
        return [sorted(self.styles.items()), sorted(self.patterns), sorted(self.labels)]


NO_REDACTION = Redaction()
