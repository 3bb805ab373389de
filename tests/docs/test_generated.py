"""The generated pages say what the code says."""

import re

import pytest

from reachgate.project.documents import editor_schema
from scripts import reference
from tests.docs.pages import text_of


@pytest.mark.parametrize("name", reference.PAGES)
def test_the_page_is_up_to_date(name):
    assert text_of(f"docs/{name}") == reference.render(name), "Run `make reference`."


def test_the_settings_page_has_every_key():
    schema = editor_schema()
    models = [schema, *schema["$defs"].values()]
    forms = [form for model in models for form in model.get("anyOf", [model])]
    listed = re.findall(r"`(?:[\w.]+\.)?(\w+)`", reference.render("settings.md"))
    assert {key for form in forms for key in form.get("properties", ())} <= set(listed)


@pytest.mark.parametrize(
    ("model", "row"),
    [
        ("Settings", ("`function_timeout`", "duration", "`20s`")),
        ("Settings", ("[`payload_retention`](retention.md)", "duration", "`7d`")),
        ("Case", ("`expect`", "`allow`, `deny`, `ask`", "required")),
        ("Case", ("`earlier.operation`", "text", "required")),
        ("RuleSpec", ("`constraints`", "map of [condition](#a-condition)", "")),
        ("Command", ("`success`", "integer(s)", "`[0]`")),
    ],
)
def test_a_key_has_its_type_and_default(model, row):
    assert row in reference.key_rows(model)
