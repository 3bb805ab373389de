"""The `coding` preset and adapter: a user's own rules, exceptions, workspaces and limits."""

import tempfile

import pytest
import yaml
from click.testing import CliRunner
from hypothesis import given, settings
from hypothesis import strategies as st

from reachgate import ProjectError
from reachgate.adapters.coding import only_reads
from reachgate.cli import main
from reachgate.project.project import Project
from tests.presets.conftest import TOOL, Agent, git, put


def denying(*resources, **keys):
    rule = {"effect": "deny", "operation": "coding.*", "resource": list(resources), **keys}
    return f"preset: coding, policies: [{yaml.safe_dump(rule, default_flow_style=True).strip()}]"


def test_the_command_prints_the_rules_that_an_agent_gets(agent):
    printed = yaml.safe_load(CliRunner().invoke(main, ["preset"]).output)
    rules = agent.project.policy.agents["claude"].rules
    assert [rule.id for rule in rules] == [f"claude#{rule['id']}" for rule in printed]
    assert not agent.project.warnings


def test_the_command_prints_the_files_preset_as_a_part_of_coding():
    whole, part = (
        yaml.safe_load(CliRunner().invoke(main, ["preset", name]).output)
        for name in ("coding", "files")
    )
    assert [rule["id"] for rule in part] == ["credential-files", "start-up-files", "agent-settings"]
    assert all(rule in whole for rule in part)


def test_credentials_are_refused_and_the_rest_asks(agent):
    for call in ("cat .env", "@Read ~/.ssh/id_ed25519", "echo $API_KEY", "gh auth token"):
        assert agent.decide(call).reason == "denied_by_rule"
    for call in ("git push -f", "rm -rf src", "sudo ls", "$X", "echo 'open", "bash", "a\n" * 1001):
        assert agent.verdict(call) == "ask"


def test_a_wildcard_is_expanded_on_each_level(agent):
    for pattern in ("~/../*/.s*/id_*", "../../h*/r*//link-*", "s*/../t*/../s*/../.e?v"):
        assert agent.verdict(f"cat {pattern}") == "deny", pattern
    assert agent.verdict("cat */*/*.js") == "allow"


def test_a_new_shell_has_only_exported_variables(agent):
    assert agent.verdict("D=/tmp/x; sh -c 'rm -rf $D/'") == "ask"
    assert agent.verdict("export D=/tmp/x; sh -c 'rm -rf $D/'") == "allow"


@pytest.mark.parametrize(
    "form",
    [
        'run() {{ echo "+ $*"; "$@"; }}; run git {}; run npm run lint',
        'retry() {{ for i in 1 2; do "$@" && return; done; }}; retry git {}',
        "g() {{ git -C . $*; }}; g {}",
        'g() {{ shift 2; git "$@"; }}; g a b {}',
        'g() {{ shift; git "$1" "$2"; }}; g a {}',
        'h() {{ :; }}; g() {{ h x; git "$@"; }}; g {}',
        'set -- {}; git "$@"',
        "bash -c 'git \"$@\"' _ {}",
        'words=(git {}); "${{words[@]}}"',
        "words=(git); words+=({}); ${{words[@]}}",
        'none=(); words=({}); git "${{none[@]}}" "${{words[@]}}"',
        'words=(clean -f); words=({}); git "${{words[@]}}" *.py',
    ],
)
def test_a_list_keeps_its_words_together(agent, form):
    assert agent.decide(form.format("reset --hard")).rule == "claude#discard-changes"
    assert agent.verdict(form.format("reset --soft")) == "allow"


def test_the_items_of_a_long_list_are_tried_one_by_one(agent):
    doubled = "a=(-v --force); " + 'a+=("${a[@]}"); ' * 60
    branched = "a=(--force); " + '[ -n "$X" ] && a+=(-v); ' * 30
    for start in (doubled, branched):
        assert agent.decide(start + 'git push "${a[@]}"').rule == "claude#force-push"


def test_a_temporary_folder_can_end_in_a_slash(agent, monkeypatch):
    monkeypatch.setenv("TMPDIR", f"{tempfile.gettempdir()}/")
    assert agent.verdict("rm -rf ${TMPDIR}work $TMPDIR/work") == "allow"


def test_many_tracked_files_count_together(agent):
    assert agent.verdict("rm src/a.py src/b.py; rm src/c.py src/app.py") == "allow"
    assert agent.verdict("rm src/a.py src/b.py; rm src/c.py src/app.py README.md") == "ask"


def test_a_revision_holds_the_rules_and_not_the_presets_name(agent):
    project = agent.project
    assert '"preset"' not in project.snapshot
    stored = agent._replace(project=Project.from_snapshot(project.folder, project.snapshot))
    assert stored.decide("git clean -f").rules[0] == "claude#discard-changes"
    assert stored.verdict("git clean -n") == "allow"


def test_an_exception_stops_one_ask_for_one_command(agent_with):
    agent = agent_with(
        "preset: {name: coding, without: sudo, except: {"
        "publish: 'command:npm publish --tag=next', outside-workspace: 'outside:~/other/**'}}"
    )
    for call in ("sudo ls", "npm publish --tag next", "rm ../other/README.md"):
        assert agent.verdict(call) == "allow"
    for call in (
        *("npm publish", "npm publish --tag next; cargo publish", "sudo git reset --hard"),
        "rm ../other/README.md ~/Documents/x",
    ):
        assert agent.verdict(call) == "ask"


@pytest.mark.parametrize(
    ("exception", "exempt", "held"),
    [
        (
            "force-push: 'command:git push --force-with-lease'",
            ["git push --force-with-lease", "git push -u origin a --force-with-lease=a:1f"],
            [f"git push --force-with-lease {more}" for more in ("--force", "-f", "o +a", "o :b")],
        ),
        (
            "force-push: 'command:git push origin +topic'",
            ["git push origin +topic", "git push -u origin +topic"],
            ["git push origin +topic +main", "git push origin +topic --mirror"],
        ),
        ("force-push: 'command:git push fork'", ["git push fork -f +a"], ["git push origin -f"]),
        (
            "containers: 'command:docker compose down -v'",
            ["docker compose down -v", "docker-compose down -v"],
            ["docker compose down -v --privileged"],
        ),
        (
            "publish: 'command:npm publish --tag=next'",
            ["pnpm publish --tag next"],
            ["pnpm publish"],
        ),
        (
            "outside-workspace: 'outside:~/other/**'",
            ["@Edit ../other/README.md", "rm ../other/README.md", "rm -rf ../other/build"],
            [
                *("rm -rf ../other", "rm -rf ../other/*", "mv ../other /tmp/x", "rm -r ../other/a"),
                *("find ../other -delete", "cd ../other && rm -rf .git"),
            ],
        ),
    ],
)
def test_an_exception_exempts_no_other_cause(agent_with, exception, exempt, held):
    agent = agent_with(f"preset: {{name: coding, except: {{{exception}}}}}")
    assert [call for call in exempt if agent.verdict(call) != "allow"] == []
    assert [call for call in held if agent.verdict(call) != "ask"] == []


def test_restoring_asks_only_if_it_may_discard_something(agent):
    for call in ("git restore README.md", "cd src && git checkout -- ./a.py b.py; git status"):
        assert agent.verdict(call) == "allow", call
    for call in (
        *("git restore README.md src/app.py", "git restore src", "git restore '*.md'"),
        *("git stash pop; git restore README.md", "git restore -s HEAD~1 README.md"),
        *("git checkout main README.md", "git restore -SW README.md", "git restore README.md $F"),
    ):
        assert agent.verdict(call) == "ask", call


def test_other_ways_to_put_back_a_stored_version_ask(agent):
    for call in (
        *("git show HEAD:src/app.py > src/app.py", "git diff | patch -R -p1"),
        "cd src && git cat-file -p main:src/app.py | tee app.py",
        "cd /tmp && GIT_DIR=~/repo/.git GIT_WORK_TREE=~/repo git reset --hard",
    ):
        assert agent.decide(call).rule == "claude#discard-changes"
    for call in ("git show HEAD:src/app.py > /tmp/app.py", "git show HEAD~9:gone.py > gone.py"):
        assert agent.verdict(call) == "allow"


@pytest.mark.parametrize(
    "form",
    [
        *("cp /dev/null {}", "cat /dev/null > {}", ": > {}", "> {}", "true >| {}", "echo -n > {}"),
        *("truncate -s 0 {}", "dd if=/dev/null of={}", "cd src && cp -f /dev/null ../{}"),
        *("tee {} < /dev/null", "cat /dev/null | tee {}", "printf '' 1> {}", "/bin/true > {}"),
        *("ln -sf /dev/null {}", "dd if=/dev/zero of={} count=1", "sed s/a/b/ {0} > {0}"),
        *("cat {0} | grep -v x > {0}", "sort < {0} > {0}"),
    ],
)
def test_emptying_a_tracked_file_asks(agent, form):
    assert agent.decide(form.format("src/app.py")).rule == "claude#discard-changes"
    for other in ("app.log", "new.txt", "build/app.js"):
        assert agent.verdict(form.format(other)) == "allow"


def test_other_writes_to_a_tracked_file_pass(agent):
    for form in ("echo x > {}", ": >> {}", "make 2> {}", "cp README.md {}", "{{ :; make; }} > {}"):
        assert agent.verdict(form.format("src/app.py")) == "allow", form
    for form in (
        *("sed s/a/b/ {0} > new && mv new {0}", "head -1 {0} >> {0}", "tee -a {} < /dev/null"),
        *("python gen.py < /dev/null > {}", "if a; then b; else :; fi > {}", "make | tee {}"),
    ):
        assert agent.verdict(form.format("src/app.py")) == "allow", form


def test_emptying_many_files_or_a_precious_one_is_a_deletion(agent):
    for call in (
        *("cp /dev/null .env", 'for f in src/*.py; do cp /dev/null "$f"; done'),
        *("git ls-files | xargs -I{} cp /dev/null {}", "tar czf /tmp/a.tgz --remove-files src"),
        *("zip -rm /tmp/a.zip src", "gio trash src"),
    ):
        assert agent.decide(call).rule == "claude#delete-in-bulk", call
    for call in ("for i in $(seq 3); do : > run$i.txt; done", ': > "$(mktemp)"', ": > /tmp/a.$$"):
        assert agent.verdict(call) == "allow", call


def test_a_folder_that_the_line_makes_can_be_deleted(agent):
    assert agent.verdict("mkdir foo && cd foo && npm init -y && cd .. && rm -rf foo") == "allow"
    for call in (
        *("mkdir -p docs && rm -rf docs", "mkdir foo && mv src foo && rm -rf foo"),
        *("mkdir foo; git mv src foo; rm -rf foo", "mkdir foo/a; rm -rf foo"),
    ):
        assert agent.verdict(call) == "ask", call


@pytest.mark.parametrize(
    ("passes", "is_held"),
    [
        ('P=$(which python3 || which python); "$P" -V', 'P=$(which ls || which rm); "$P" -r src'),
        ("if a; then P=ls; else P=du; fi; $P src", "if a; then P=ls; elif b; then P=du; fi; $P"),
        ("$(pyenv which python) -V; $(uv python find) -V", "$(pyenv which twine) upload a"),
        ('for v in HOME CI; do echo "${!v}"; done', 'for v in HOME API_KEY; do echo "${!v}"; done'),
        ('for t in build/tests/*; do "$t"; done', 'for t in build/../../*; do "$t"; done'),
        ("$MVN test; $PY -V; $DOCKER ps", "$DOCKER volume prune"),
        ("a | xargs prettier --write", "a | xargs sed -i s/a/b/"),
        (': > "$LOG"; make >> "$BUILD_LOG_FILE"', 'LOG=$(a); make > "$LOG"'),
        ('make > "$REPORT"', 'read REPORT; make > "$REPORT"'),
        ('make > "$OUT"', 'make > "$FILE"'),
        ("export OPTIONS={}", "export P={ls,rm}; $P"),
        ("git apply -R --check a.patch", "git apply -R --check --apply a.patch"),
    ],
)
def test_everyday_forms_pass_and_similar_risky_ones_do_not(agent, passes, is_held):
    assert agent.verdict(passes) == "allow"
    assert agent.verdict(is_held) != "allow"


def test_a_move_out_of_the_workspace_is_a_deletion(agent):
    for call in ("mv src /tmp/", "mv -t /tmp src", 'mv src "$(mktemp -d)"', "mv src/*.py /tmp"):
        assert agent.decide(call).rule == "claude#delete-in-bulk", call
    for call in (
        *("mv src lib", "mv src ../beside/old", "mv README.md /tmp/", "mv node_modules build /tmp"),
        *("go build -o app && mv app /tmp/", "mv ~/Downloads/a.zip /tmp/", "cp -r src /tmp/"),
    ):
        assert agent.verdict(call) == "allow", call


def test_a_variable_that_names_a_usual_program_is_that_program(agent):
    for call in ('"$PYTHON" -m pytest', "$PYTHON -m pytest", "${CC} -o a a.c", "$MAKE test"):
        assert agent.verdict(call) == "allow", call
    for call in (
        *('"$PYTHON" -m twine upload a', "$NPM publish", "$PYTHON rm -rf src", '"$TOOL" -m pytest'),
        *("PYTHON=rm; $PYTHON -rf src", 'PYTHON=$(a); "$PYTHON" x', 'rm -rf "$PYTHON"'),
    ):
        assert agent.verdict(call) == "ask", call


def test_a_branch_can_be_named_like_a_file(agent):
    git(agent.repo, "branch", "ann/vue.js")
    git(agent.repo, "branch", "docs")
    git(agent.repo, "update-ref", "refs/remotes/origin/use-chart.js", "HEAD")
    git(agent.repo, "branch", "ann/src")
    for name in ("feature/next.js", "ann/vue.js", "docs", "use-chart.js"):
        assert agent.verdict(f"git checkout {name}") == "allow", name
    for call in (
        *("git checkout -- docs", "git checkout src/app.py", "git checkout src"),
        *("git checkout lib/next.js", "git -C .. checkout other", "cd $X; git checkout fix/a.js"),
    ):
        assert agent.verdict(call) == "ask", call


def test_help_is_a_subcommand_and_not_any_last_word(agent):
    assert agent.verdict("git help push -f") == agent.verdict("aws s3 rm help") == "allow"
    assert agent.verdict("git push -f origin help") == "ask"


def test_the_words_that_choose_tests_are_no_subcommands(agent):
    for call in ('npm run test -- --grep "publish"', "yarn test:unit publish", "mix test drop"):
        assert agent.verdict(call) == "allow", call
    for call in ("npm run db -- drop", "make test publish", "npm test && npm publish"):
        assert agent.verdict(call) == "ask", call


@pytest.mark.parametrize(
    ("call", "words"),
    [
        ("git push -f", 'to run `git push -f`. Preset rule: "force-push".'),
        ("rm -rf src", 'to delete src/. Preset rule: "delete-in-bulk".'),
        ("git branch -D old", "for activity:force-delete-branch."),
        ('rm -rf "$DIR/"*', "because a variable or another command decides which files it changes"),
        ("git push -f; sudo ls", 'Preset rules: "force-push", "sudo".'),
        ("cat .env", 'Preset rule: "credential-files".'),
    ],
)
def test_a_message_says_what_and_which_rule(agent, call, words):
    assert words in agent.decide(call).message


def test_an_allow_that_cannot_lift_an_ask_is_a_warning(agent_with):
    def warnings(resource, preset="coding"):
        allow = f"{{effect: allow, operation: coding.Bash, resource: '{resource}'}}"
        return str(agent_with(f"preset: {preset}, policies: [{allow}]").project.warnings)

    assert "except: {force-push:" in warnings("command:git push origin --force")
    assert "except: {outside-workspace:" in warnings("outside:~/notes/**")
    assert warnings("command:git status") == warnings("path:src/**") == "[]"
    assert warnings("command:sudo ls", "{name: coding, without: sudo}") == "[]"


def test_an_agents_shell_cannot_answer_requests(agent):
    for start in (
        *(
            "reachgate",
            "/opt/bin/reachgate",
            "python3 -m reachgate",
            "uvx reachgate",
            "env reachgate",
        ),
        *(
            "pipx run reachgate",
            "uv run reachgate",
            "uv tool run reachgate",
            "echo | xargs reachgate",
        ),
        *("script -qc reachgate", "cd ~/.config && reachgate", "python -m reachgate.__main__"),
        *("$(which reachgate)", "uvx --from reachgate==1 reachgate", "uvx reachgate@latest"),
        *("tmux new -d reachgate", "python -c 'from reachgate.cli import main; main()'"),
    ):
        assert agent.verdict(f"{start} approve apr_1") != "allow", start
    assert agent.decide("sqlite3 ~/.config/reachgate/.reachgate/reach.db").reason == "protected"


def test_diff_takes_a_new_exception_for_a_widening(home, tmp_path):
    presets = {"old": "coding", "new": "{name: coding, except: {publish: 'command:npm publish'}}"}
    for name, preset in presets.items():
        put(tmp_path / name / "reachgate.yaml", f"{TOOL}agent: {{id: claude, preset: {preset}}}")
    result = CliRunner().invoke(main, ["-C", str(tmp_path / "old"), "diff", str(tmp_path / "new")])
    assert "no longer needs the approval" in result.output
    assert "widen" in result.output.splitlines()[0]


@pytest.mark.parametrize(
    ("written", "problem"),
    [
        ("preset: {name: coding, without: sudoo}", 'Did you mean "sudo"'),
        ("preset: {name: coding, except: {sudo: 'comand:sudo'}}", 'touches no "comand"'),
        ("preset: codeing", "coding"),
        ("policies: [{effect: allow, operation: coding.*, except: path}]", "Only a deny or an ask"),
    ],
)
def test_mistakes_fail_to_load(agent_with, written, problem):
    with pytest.raises(ProjectError, match=problem):
        agent_with(written)


def test_except_is_only_for_coding_tools(tmp_path):
    rule = "{effect: deny, operation: f.*, resource: 'path:a/**', except: 'path:a/b'}"
    tool = "tool: {name: f, owner: me, adapter: files, root: work}"
    put(tmp_path / "reachgate.yaml", f"{tool}\nagent: {{id: a, policies: [{rule}]}}")
    with pytest.raises(ProjectError, match="except is for coding tools"):
        Project.load(tmp_path)


def test_a_rule_matches_subcommands_by_position(agent_with):
    agent = agent_with(denying("command:git push", "command:npm install -g"))
    for call in ("git -C src push", "env A=1 git push", "ssh h git push", "pnpm install x -g"):
        assert agent.verdict(call) == "deny"
    for call in ("git stash push", "git commit -m push", "echo git push", "npm install ../../x"):
        assert agent.verdict(call) == "allow"


def test_a_path_rule_holds_in_every_worktree_and_outside(agent_with):
    agent = agent_with(denying("path:数据/**", "file:~/Documents/**"))
    for call in (
        *("cat 数据/订单.csv", "cd src && cat ../数据/*", "@Read ../beside/数据/订单.csv"),
        *(
            "@Write .claude/worktrees/task/数据/x",
            "grep -r text .",
            "@Grep text",
            "tar cf /tmp/a .",
        ),
        *("cat ~/Documents/报告.docx", "ls $HOME/Documents", "cp -r ~ /tmp/x"),
    ):
        assert agent.verdict(call) == "deny", call
    for call in ("grep -r other .", "grep -r text . --include=*.py", "cat ../other/数据/x"):
        assert agent.verdict(call) == "allow", call


def test_the_workspace_is_the_hosts_and_not_the_working_folder(agent, home):
    other = str(home / "other")
    assert agent.verdict("rm README.md", cwd=other) == "ask"
    assert agent.verdict("rm README.md", cwd=other, workspace=[agent.repo, other]) == "allow"
    assert agent.verdict("rm ../README.md", cwd=f"{agent.repo}/src", workspace=[]) == "allow"
    assert agent.verdict("rm Documents/报告.docx", cwd=str(home), workspace=[]) == "ask"
    assert agent.decide("ls", cwd="repo").reason == "invalid_arguments"


@pytest.mark.parametrize(
    "call",
    [
        *("git status", "git log --oneline -5 | head -3", "ls -la src && wc -l README.md"),
        *("grep -rn 'a b' src --include='*.py'", "find . -name '*.py' 2>/dev/null"),
        *("@Read src/app.py", "@Glob src/**/*.py", "@Grep x"),
    ],
)
def test_plain_reads_may_be_approved(agent, call):
    assert only_reads(*agent.arguments(call))


@pytest.mark.parametrize(
    "call",
    [
        *("npm test", "cat a > b", "cat ../other/README.md", "cat link-to-key", "cat $F", "ls *"),
        *("git -c core.pager=x log", "git diff --output=x", "git branch -D x", "git -C .. status"),
        *("find . -delete", "find . -exec x \\;", "rg --pre x y", "grep -R x .", "./ls", "A=1 ls"),
        *("ls; rm x", "echo $(x)", "cd .. && ls", "cat ~/.bashrc", "tail -f x", "grep -e -R -R ."),
        *("@Read /etc/hosts", "@Glob ../**", "@Glob /etc/*", "@Write a", "@Other x", ""),
    ],
)
def test_nothing_else_is_approved(agent, call):
    assert not only_reads(*agent.arguments(call))


PIECES = (
    *(
        "rm -rf ",
        "cat ",
        "git ",
        "find ",
        "xargs ",
        "curl ",
        "python -c ",
        "bash -c ",
        "cd ",
        "cp ",
    ),
    *(
        "ssh ",
        "docker run ",
        "sed ",
        "tar ",
        "printf ",
        "env ",
        "for a in ",
        "; do ",
        "; done",
        "f()",
    ),
    *(
        " ",
        "\n",
        ";",
        "&&",
        "|",
        "'",
        '"',
        "\\",
        "$(",
        "(",
        ")",
        "{",
        "}",
        "${a",
        "%",
        ",",
        "=",
        "*",
    ),
    *(
        ">",
        "<",
        "<<E\n",
        "\nE\n",
        "-",
        "--",
        "-exec ",
        "..",
        "/",
        "~",
        "a",
        "$a",
        "[",
        "open(",
        "中",
    ),
)


def test_no_line_is_refused_for_its_form(agent):
    @settings(max_examples=400)
    @given(st.lists(st.sampled_from(PIECES), max_size=10).map("".join))
    def check(line):
        assert agent.decide(" " + line).reason != "invalid_arguments"

    check()


def test_a_rule_on_a_link_holds_on_its_target(tmp_path, monkeypatch):
    home, repo = tmp_path / "home", tmp_path / "home/dotfiles"
    links = {
        ".zshrc": "zshrc",
        ".bash_profile": "bash/profile",
        ".vimrc": "vimrc",
        ".claude/settings.json": "claude/settings.json",
        ".aws/credentials": "cloud/login",
        "dotfiles/.env": "settings/local",
    }
    for link, target in links.items():
        put(repo / target, "KEY=1\n")
        (home / link).parent.mkdir(exist_ok=True)
        (home / link).symlink_to(repo / target)
    put(repo / "codex/config.toml")
    (home / ".codex").symlink_to("dotfiles/codex")
    put(repo / "keys/work", "HOST=1\n")
    (home / ".ssh").symlink_to("dotfiles/keys")
    (repo / ".husky").symlink_to(".")
    monkeypatch.setenv("HOME", str(home))
    put(tmp_path / "project/reachgate.yaml", f"{TOOL}agent: {{id: claude, preset: coding}}")
    agent = Agent(Project.load(tmp_path / "project"), str(repo))
    wanted = {
        "ask": (
            *("@Write zshrc", "echo x >> bash/profile", "sed -i s/a/b/ claude/settings.json"),
            *("@Write codex/config.toml", "@Write codex/hooks.json"),
        ),
        "deny": (
            *("cat cloud/login", "@Read settings/local", "cat cloud/*", "grep -r KEY cloud"),
            *("grep -r HOST .", "grep -r HOST keys"),
        ),
        "allow": (
            *("cat zshrc", "@Write vimrc", "@Write codex/AGENTS.md", "@Write zshrc.md"),
            *("grep -r nothing .", "ls -R", "git add .", "source settings/local"),
        ),
    }
    for verdict, calls in wanted.items():
        assert {call: agent.verdict(call) for call in calls} == dict.fromkeys(calls, verdict)
