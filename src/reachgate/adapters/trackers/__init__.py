"""The base of the `github`, `gitlab` and `jira` adapters, built on `http`.

Each built-in operation is the method of its name: it sends a declared request, and keeps declared
fields of the answer. The vendors' whole answers are long, and can quote other issues.
"""

import contextlib
import re
from abc import abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, ClassVar

from reachgate.adapters.base import Invocation, Site
from reachgate.adapters.edits import with_edits
from reachgate.adapters.errors import Interrupted, ToolError, Unreachable, Unusable
from reachgate.adapters.http import HttpAdapter, check_operations, templates
from reachgate.adapters.http.declarations import Binding, HttpConfig, Url
from reachgate.base.enums import Action
from reachgate.base.secrets import Secrets
from reachgate.base.text import quote
from reachgate.base.values import Selector
from reachgate.policy.declarations.base import Declared
from reachgate.policy.declarations.tools import OperationSpec

if TYPE_CHECKING:
    from reachgate.adapters.http.responses import HttpResponse


class TrackerConfig(Declared):
    url: Url
    token: str | None = None
    ca_file: str | None = None


class Tracker(HttpAdapter):
    filters = True
    direct_reads = {"search_issues": "get_issue", "search_code": "read_file"}
    BUILT_IN: ClassVar[Mapping[str, OperationSpec]]

    @classmethod
    def operations(cls, site: Site) -> dict[str, OperationSpec]:
        """The built-in operations with the file's edits, and any that it declares as in `http`."""
        declared, own = site.tool.operations, dict(cls.BUILT_IN)
        for name in declared.keys() & own.keys():
            keys = list(declared[name].model_extra or ())
            if keys and own.pop(name).status == "active":  # One that is off can be replaced.
                message = f"{name} is built in. Declare your own request under another name."
                raise Unusable(message, "operations", name, keys[0])
        check_operations({name: op for name, op in declared.items() if name not in own})
        return with_edits(own, site.tool)

    def __init__(self, site: Site, config: Any, secrets: Secrets) -> None:
        settings = {"url": config.url, "ca_file": config.ca_file, **self.connection(config)}
        if config.token is not None:
            settings.setdefault("auth", {"type": "bearer", "token": config.token})
        super().__init__(site, HttpConfig.model_validate(settings), secrets)

    @abstractmethod
    def connection(self, config: Any) -> dict[str, Any]:
        """The vendor's `http` settings, other than the URL and a bearer token."""

    async def call(self, invocation: Invocation) -> Any:
        name = invocation.operation.short_name
        if name not in self.BUILT_IN or invocation.operation.spec.model_extra:
            return await super().call(invocation)
        try:
            return await getattr(self, name)(invocation)
        except (LookupError, TypeError, AttributeError) as error:  # A proxy's refusal, with a 200.
            kind = ToolError if self.BUILT_IN[name].action is Action.READ else Interrupted
            raise kind(
                "the answer is not in the format of this API. The tool's url may not be the API's."
            ) from error

    async def request(
        self, binding: Binding, invocation: Invocation, **derived: Any
    ) -> "HttpResponse":
        """Send a declared request, with only the arguments that its binding names."""
        binding = binding.model_copy(update={"query": binding.query or {}})
        request = templates.build(binding, {**invocation.arguments, **derived})
        return await self.send(request, invocation.timeout)


@contextlib.contextmanager
def before_writing() -> Iterator[None]:
    """A block that only reads what a write needs. If it breaks off, a retry is safe."""
    try:
        yield
    except Interrupted as error:
        raise Unreachable(str(error), retry_after=error.retry_after) from None


def changed_issue(issue: Mapping[str, Any], wanted: Sequence[str] = ()) -> dict[str, Any]:
    """What a write returns of a forge's issue. It has no text, which the agent may not read."""
    result = {name: issue[name] for name in ("number", "state", "assignees", "url")}
    assigned = {name.lower() for name in issue["assignees"]}
    if left_out := [name for name in wanted if name.lower() not in assigned]:
        result["not_assigned"] = left_out  # Both forges drop a user without an error.
    return result


def json_of(reply: "HttpResponse") -> Any:
    value = reply.value() if reply.content != b"" else None
    if not isinstance(value, dict | list):
        kind = ToolError if reply.response.request.method == "GET" else Interrupted
        raise kind("the answer is not JSON. The tool's url may not be the API's.")
    return value


def pick(item: Mapping[str, Any], fields: Mapping[str, str]) -> dict[str, Any]:
    """Select a vendor's fields, such as `a.b` or `a[].b`, and give them our names."""
    picked = {}
    for name, selector in fields.items():
        found = [value for value in Selector(selector).select(item) if value not in (None, ...)]
        picked[name] = found if Selector.EACH in selector else next(iter(found), None)
    if all(value in (None, []) for value in picked.values()):
        raise LookupError("It has none of the fields.")
    return picked


def without_body(fields: Mapping[str, str]) -> dict[str, str]:
    return {name: selector for name, selector in fields.items() if name != "body"}


def next_page(reply: "HttpResponse", page: int) -> int | None:
    """The next page's number. The vendor's link is not used, as it could lead anywhere."""
    return int(page) + 1 if "next" in reply.response.links else None


def search_terms(text: str) -> list[str]:
    """A search's words and phrases, without any character that could end a quotation.

    The vendors index no punctuation, so a space in place of a quote finds the same.
    """
    plain = re.sub("[“”„‟＂]", '"', text)
    found = (phrase or word for phrase, word in re.findall(r'"([^"]*)"|([^\s"]+)', plain))
    terms = [" ".join(re.sub(r"[\\\x00-\x1f]", " ", term).split()) for term in found]
    terms = [term for term in terms if any(map(str.isalnum, term))]
    if text.strip() and not terms:
        raise templates.Unsendable('"text" has no word to search for: punctuation is not indexed.')
    return terms


def file_result(path: str, content: bytes) -> dict[str, Any]:
    try:
        return {"path": path, "content": content.decode("utf-8-sig")}
    except UnicodeDecodeError:
        raise ToolError(
            f"{quote(path)} is not UTF-8 text: it is binary, or in another encoding such as GBK."
        ) from None
