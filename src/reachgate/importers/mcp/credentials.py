"""Moves the credentials in a tool's config to private files, and writes references to them."""

import contextlib
import itertools
import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from reachgate.base.credentials import is_credential
from reachgate.base.secrets import REFERENCE
from reachgate.base.values import map_leaves
from reachgate.project import layout

FOLDER = Path(layout.STATE_FOLDER, "secrets")

# Well-known settings whose values need not look like ordinary text.
_SETTING = re.compile(r"(?i)(PYTHON)?PATH|HOME|LANG|LC_\w+|TZ|DEBUG|accept|content-type")
_SECRET_WORD = r"(?:token|secret|pass(?:word|wd)?|pwd|key|auth(?:orization)?|credentials?|pat|sig)"
_SECRET_NAME = rf"[\w-]*{_SECRET_WORD}(?:[_-][\w-]*)?"
_SECRET_FLAG = re.compile(rf"(?i)--?{_SECRET_NAME}")
_PARTS = ("url", "argument")
"""The names of the files for a credential that was a part of a longer text."""
_TAKE_AN_ENTRY = {"-e", "--env", "-H", "--header"}
_ENTRY = re.compile(r"(?P<start>(?P<name>[\w-]+)(=|:\s*))(?P<value>.*)", re.S)
_SECRET_WITHIN = re.compile(
    rf"""(?ix)
    ://[^/:@\s]*:(?P<password>[^\s/]+)(?=@)
    | ://(?P<user>[^/:@\s]{{16,}})(?=@)
    | \b(?:bearer|basic)\s+(?P<bearer>\S+)
    | (?<![\w-])(?P<name>{_SECRET_NAME})["']?\s*(?:=|:(?!//))\s*["']?
      (?!bearer\s|basic\s)(?P<value>[^\s&;"']+)
    | (?<![\w.-])(?<!sha256:)  # A word with 16 letters and digits in a row, and some of each.
      (?P<random>(?=[\w.-]*?(?<![a-z\d])(?=[a-z]*\d)(?=\d*[a-z])[a-z\d]{{16}})[\w.-]+)
    """
)


class SecretFiles:
    """The secret files of one tool. No file is overwritten, so no secret is lost."""

    def __init__(self, folder: Path, tool: str) -> None:
        self.added: list[Path] = []
        self._folder, self._tool_folder = folder, FOLDER / tool

    def with_references(self, config: Mapping[str, Any]) -> dict[str, Any]:
        """The config with each credential replaced by a `${file:…}` reference."""
        referenced = dict(config)
        for key in config.keys() & {"env", "headers"}:
            referenced[key] = {name: self._entry(name, text) for name, text in config[key].items()}
        if "url" in config:
            referenced["url"] = self._within("url", config["url"])
        if "command" in config:
            referenced["command"] = [
                self._argument(before, word)
                for before, word in itertools.pairwise(["", *config["command"]])
            ]
        return referenced

    def with_settings_restored(self, config: dict[str, Any]) -> dict[str, Any]:
        """The config with the ordinary values that 0.1.0 moved to secret files written out.

        The files stay, since a published revision may still refer to them.
        """
        restored = map_leaves(
            config, lambda v: REFERENCE.sub(self._setting, v) if isinstance(v, str) else v
        )
        # A value can also be a credential by its place, as after `--password`.
        return config if restored == config else self.with_references(restored)

    def _setting(self, reference: re.Match[str]) -> str:
        path = Path(reference[2])
        if reference[1] == "file" and path.parent == self._tool_folder:
            with contextlib.suppress(OSError, UnicodeError):  # Connecting reports these.
                text = (self._folder / path).read_text("utf-8-sig").strip()
                is_setting = _SETTING.fullmatch(path.stem) or not is_credential(path.stem, text)
                if is_setting and "${" not in text and path.stem not in _PARTS:
                    return text
        return reference[0]

    def discard(self) -> None:
        for path in self.added:
            path.unlink()

    def _entry(self, name: str, text: str) -> str:
        if "${" in text:
            return self._within(name, text)
        if _SETTING.fullmatch(name) or self._is_path(text) or not is_credential(name, text):
            return self._within(name, text) if "://" in text else text
        return self._store(name, text)

    def _argument(self, before: str, word: str) -> str:
        if self._is_path(word):
            return word
        if before in _TAKE_AN_ENTRY and (entry := _ENTRY.fullmatch(word)):
            return entry["start"] + self._entry(entry["name"], entry["value"])
        if _is_credential_flag(before) and not word.startswith("-"):
            return self._entry(before.lstrip("-"), word)
        flag, equals, value = word.partition("=")
        if equals and _is_credential_flag(flag):
            return f"{flag}={self._entry(flag.lstrip('-'), value)}"
        return self._within("argument", word)

    def _within(self, name: str, text: str) -> str:
        """The text with each credential inside it moved, such as the password in a URL."""

        def replace(found: re.Match[str]) -> str:
            assert found.lastgroup
            secret, start = found[found.lastgroup], found.start(found.lastgroup) - found.start()
            if found["name"] and not is_credential(found["name"], secret):
                return found[0]
            return found[0][:start] + self._store(name, secret)

        pieces = re.split(r"(\$\{[^}]*\})", text)
        pieces[::2] = [_SECRET_WITHIN.sub(replace, piece) for piece in pieces[::2]]
        return "".join(pieces)

    def _is_path(self, text: str) -> bool:
        return os.sep in text and os.path.exists(self._folder / text)  # noqa: PTH110  Any text.

    def _store(self, name: str, secret: str) -> str:
        stem = re.sub(r"[^\w-]", "_", name)[:100]
        for number in itertools.count(1):
            relative = self._tool_folder / (stem if number == 1 else f"{stem}.{number}")
            path = self._folder / relative
            if not path.exists():
                for folder in (path.parents[2], path.parents[1], path.parent):
                    folder.mkdir(mode=0o700, exist_ok=True)
                (self._folder / FOLDER / ".gitignore").write_text("*\n")
                path.touch(mode=0o600)
                self.added.append(path)
                path.write_bytes(secret.encode())
            if path.read_bytes() == secret.encode():
                break
        return f"${{file:{relative.as_posix()}}}"


def _is_credential_flag(word: str) -> bool:
    """Whether a word is a flag whose name suggests a credential, whatever its value is."""
    return bool(_SECRET_FLAG.fullmatch(word) or (word.startswith("-") and is_credential(word, "x")))
