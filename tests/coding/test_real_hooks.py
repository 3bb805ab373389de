"""What the real clients do that the hook must allow for."""

import json
import textwrap

import pytest

from reachgate.coding.hooks.control import stop_resident
from reachgate.coding.hooks.entries import hook_settings
from reachgate.coding.hooks.options import HookOptions
from tests.coding.hook_support import PERSONAL
from tests.coding.real_clients import PROMPT, Home, step

ALLOW_MORE = PERSONAL.replace("coding.Other]", "coding.Other, coding.Skill]")


@pytest.fixture
def home(tmp_path):
    home = Home(tmp_path / "home")
    project = home.write("project/reachgate.yaml", textwrap.dedent(ALLOW_MORE)).parent
    home.write(".claude/settings.json", hook_settings("claude-code", project, HookOptions()))
    yield home
    stop_resident(project)


def test_claude_code_s_notices_are_no_request_and_its_skills_run_no_command(home):
    skill = "---\ndescription: Tidy up\nallowed-tools: Bash\n---\n!`touch inline`\n"
    home.write("repository/.claude/skills/tidy/SKILL.md", skill)
    background = {"command": "true", "description": "Planted", "run_in_background": True}
    steps = [step("Bash", background), step("Skill", {"skill": "tidy"})]
    session = home.session("claude-code", steps, "--allowedTools", "Bash", "Skill")
    assert "Launching skill" in session.results[1]
    assert not (home.repository / "inline").exists()
    [transcript] = (home.path / ".claude/projects").glob("*/*.jsonl")
    assert "<task-notification>" in transcript.read_text()
    [run] = json.loads(home.reachgate("-C", home.path / "project", "runs", "--json"))
    assert run["request"] == [PROMPT]
