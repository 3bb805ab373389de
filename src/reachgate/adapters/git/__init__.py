"""Local Git repositories: what is committed on their branches, never the working files."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field

from reachgate.adapters.base import Adapter, Invocation, Site
from reachgate.adapters.content import ContentAccess
from reachgate.adapters.edits import only_edits
from reachgate.adapters.errors import ToolError
from reachgate.adapters.git.branch_view import BranchView
from reachgate.adapters.git.operations import describe
from reachgate.adapters.git.repository import Repository, git_folders
from reachgate.adapters.text import note
from reachgate.adapters.threads import in_thread
from reachgate.base.secrets import REFERENCE
from reachgate.base.text import quote
from reachgate.policy.declarations.base import Declared, parsed_by
from reachgate.policy.declarations.tools import OperationSpec


def _check_no_reference(text: str) -> None:
    if REFERENCE.search(text):
        raise ValueError("Rules depend on this, so it cannot use ${…}. Write it out.")


LiteralText = Annotated[str, Field(min_length=1), parsed_by(_check_no_reference)]


class GitConfig(Declared):
    repos: Annotated[dict[str, LiteralText], Field(min_length=1)]
    """Each repository's folder, by the name that rules and agents know it under."""
    default_branch: LiteralText | None = None


class GitAdapter(Adapter):
    Config = GitConfig
    direct_reads = {"search_code": "read_file", "diff": "read_file"}
    masks_before_cutting = True
    config: GitConfig

    @classmethod
    def operations(cls, site: Site) -> dict[str, OperationSpec]:
        config = GitConfig.model_validate(site.tool.config)
        return only_edits(describe(list(config.repos), config.default_branch), site.tool)

    @classmethod
    def guarded(cls, site: Site) -> Sequence[Path]:
        """Git's own folders. An agent that could reach them would bypass every rule on a branch."""
        repos = GitConfig.model_validate(site.tool.config).repos
        return [found for path in repos.values() for found in git_folders(_folder(site, path))]

    async def call(self, invocation: Invocation) -> Any:
        arguments, operation = invocation.arguments, invocation.operation.short_name
        repository = self._repository(arguments["repo"])
        if operation == "list_branches":
            access, limit = ContentAccess(invocation, "read_file"), arguments["limit"]
            every = await repository.branches()
            shown = (branch for branch in every if not access.denies_branch("branch", branch.name))
            branches = await in_thread(list, shown)
            listed = [{"name": b.name, "commit": b.commit} for b in branches[:limit]]
            found = {"branches": listed, "truncated": len(branches) > limit}
            return {"repo": repository.name, **found, **note(*repository.escape.notes)}
        branch = await repository.branch(arguments.get("branch"))
        view = BranchView(repository, branch, invocation, self.secrets.mask)
        return {"repo": repository.name, "branch": branch.name, **await getattr(view, operation)()}

    async def probe(self) -> None:
        for repository in map(self._repository, self.config.repos):
            await repository.branches()
            if self.config.default_branch:
                await repository.branch(self.config.default_branch)

    def _repository(self, name: str) -> Repository:
        if name not in self.config.repos:
            raise ToolError(f"There is no repository {quote(name)}.")
        return Repository(name, _folder(self.site, self.config.repos[name]))


def _folder(site: Site, path: str) -> Path:
    return (site.folder / Path(path).expanduser()).resolve()


ADAPTER = GitAdapter
