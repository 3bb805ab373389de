"""The gettext catalogs of the console and of chat messages."""

import gettext
import io
from functools import cache
from importlib.resources import files

from babel.messages import Catalog
from babel.messages.mofile import write_mo
from babel.messages.pofile import read_po

LOCALES = {"en": "en", "zh": "zh_Hans"}
"""The locale for each language code."""
SOURCE_LANGUAGE = "en"


@cache
def load_translations(code: str) -> gettext.NullTranslations:
    """Compile the language's `.po` file in memory, so that the package needs no build step."""
    if code == SOURCE_LANGUAGE:
        return gettext.NullTranslations()
    compiled = io.BytesIO()
    write_mo(compiled, _catalog(code))
    compiled.seek(0)
    return gettext.GNUTranslations(compiled)


@cache
def source_messages(context: str | None = None) -> frozenset[str]:
    """The English messages of a context that have no plural. Every catalog has the same."""
    ids = (message.id for message in _catalog("zh") if message.context == context)
    return frozenset(id for id in ids if id and isinstance(id, str))


@cache
def _catalog(code: str) -> Catalog:
    with (files(__package__) / "locales" / f"{LOCALES[code]}.po").open("rb") as source:
        return read_po(source)
