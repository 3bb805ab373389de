"""The console's languages: message catalogs, and formats for dates, numbers and durations."""

import math
from datetime import datetime
from decimal import Decimal
from functools import cache
from typing import Literal

from babel import Locale, dates, negotiate_locale, numbers

from reachgate.admin.models import Stage
from reachgate.base.enums import Reason, Verdict
from reachgate.base.phrases import translate
from reachgate.base.translations import LOCALES, SOURCE_LANGUAGE, load_translations, source_messages
from reachgate.policy.approvals import ApprovalState
from reachgate.server.console.labels import translated_labels
from reachgate.server.console.recognition import ERROR_CONTEXT, as_phrase, error_phrase

_LABELLED: dict[type, str] = {
    ApprovalState: "approval",
    Reason: "reason",
    Verdict: "verdict",
    Stage: "stage",
}
"""The fixed values that a phrase can hold, with the kind of their labels."""


class Language:
    """The translations and formats of one language."""

    def __init__(self, code: str) -> None:
        self.code = code
        self.locale = Locale.parse(LOCALES[code])
        self.tag = LOCALES[code].replace("_", "-")
        self.translations = load_translations(code)
        self.labels = translated_labels(self.translations.pgettext)

    def gettext(self, message: str) -> str:
        return self.translations.gettext(message)

    def words(self, text: str) -> str:
        """Translate a phrase. Any other value is data, and is returned as it is."""
        return text if self.code == SOURCE_LANGUAGE else translate(text, self.gettext, self.value)

    def recognize(self, text: str) -> str:
        """Translate a text that the gateway may have written, and that is no longer a phrase."""
        return text if self.code == SOURCE_LANGUAGE else self.words(as_phrase(text))

    def error(self, text: str) -> str:
        """Translate the sentences of a refusal, a failure or a project's problem that are known."""

        def gettext(message: str) -> str:
            is_error = message in source_messages(ERROR_CONTEXT)
            return (
                self.translations.pgettext(ERROR_CONTEXT, message)
                if is_error
                else self.gettext(message)
            )

        if self.code == SOURCE_LANGUAGE:
            return text
        return translate(error_phrase(text), gettext, self.value).strip()

    def value(self, value: object) -> str:
        kind = _LABELLED.get(type(value))
        return self.label(kind, str(value)) if kind else str(value)

    def label(self, kind: str, value: str) -> str:
        """Return the label for a fixed value. A value that has none is shown as it is."""
        return self.labels[kind].get(value, value)

    def number(self, value: float | Decimal) -> str:
        return numbers.format_decimal(value, "#,##0.##", self.locale)

    def time(self, timestamp: datetime, skeleton: str) -> str:
        """Format the fields that a CLDR skeleton names: `Hm` is hours and minutes."""
        return dates.format_skeleton(skeleton, timestamp, locale=self.locale)

    def duration(self, seconds: float) -> str:
        return dates.format_timedelta(int(seconds), threshold=1, locale=self.locale)

    def relative_time(self, seconds: float) -> str:
        """Describe a time that is `seconds` from now. Negative values are in the past."""
        if -45 < seconds <= 1:
            return self.gettext("just now")
        # Babel picks the largest unit that reaches the threshold. Days are more exact than weeks.
        unit: Literal["minute", "day"] = "minute" if abs(seconds) < 2 * 86400 else "day"
        threshold = 2 if unit == "minute" else math.inf
        return dates.format_timedelta(
            int(seconds), unit, threshold, add_direction=True, locale=self.locale
        )


@cache
def load_language(code: str) -> Language:
    return Language(code)


def negotiate_language(chosen: str | None, accept_language: str) -> str:
    """Return the code of the chosen language, or else of the first one that the browser lists."""
    accepted = [tag.partition(";")[0].strip().lower() for tag in accept_language.split(",")]
    return negotiate_locale([(chosen or "").lower(), *accepted], LOCALES, "-") or SOURCE_LANGUAGE
