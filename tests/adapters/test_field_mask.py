"""`trim.mask` in tables and labels: each value is masked or withheld, and the rest is kept."""

import json

import pytest

from reachgate.adapters.field_mask import FieldMask

ROWS = [["al", "CANARY"]]
TABLES = [
    {"columns": ["name", "Phone"], "rows": ROWS},
    {"data": ROWS, "fields": [{"name": "name"}, {"name": "phone", "type": "text"}]},
    {"manifest": {"schema": {"columns": ["name", "u.phone"]}}, "result": {"data_array": ROWS}},
    {"schema": {"fields": ["name", "phone"]}, "rows": [{"f": [{"v": "al"}, {"v": "CANARY"}]}]},
    {"values": [["name", "phone"], *ROWS, ["short"]]},
]
TEXTS = [
    "<table><tr><th>name</th><th>phone</th></tr>\n<tr><td>al</td><td>CANARY</td></tr></table>",
    '<TR><TD class="h">\n  <b>Phone:</b>&nbsp;</TD>\n<TD>CANARY</TD></TR>',
    "<tr><th>name<th>phone<tr><td>al<td>CANARY",
    "<dl><dt>Phone</dt><dd>CANARY</dd></dl>",
    "<p><strong>Phone</strong>: CANARY</p>",
    '<s:Body><ns1:phone xsi:type="xsd:string">CANARY</ns1:phone></s:Body>',
    "| name | **Phone** |\n|---|:-:|\n| al | CANARY |",
    "name | `phone`  \n--- | ---\nal | CANARY",
    "| field | value |\n|---|---|\n| Phone | CANARY |",
    "name,phone\nal,CANARY\n",
    *(f"- {label} CANARY" for label in ("**Phone**:", "__Phone__:", "*phone*：", "`phone`:")),
    *(f"{label} CANARY" for label in ("**Phone:**", "_Phone:_", "**Phone** -", "## Phone\n\n")),
    '["name", "phone"]\n["al", "CANARY"]\n',
    "{'columns': ('name', 'phone'), 'rows': [('al', 'CANARY')]}",
]


@pytest.mark.parametrize("table", TABLES)
def test_a_column_of_rows_is_masked(table):
    for given in (table, json.dumps(table)):
        shown = str(FieldMask(["phone"]).data(given))
        assert "CANARY" not in shown and "al" in shown.replace("values", "")
    for text in (json.dumps(table), json.dumps(table, indent=1)):
        assert "CANARY" not in FieldMask(["phone"]).lines(text)


@pytest.mark.parametrize("text", TEXTS)
def test_a_value_in_markup_is_hidden_and_lines_keep_their_numbers(text):
    mask, text = FieldMask(["phone"]), f"Before.\n{text}"
    shown = mask.data(text)
    assert "CANARY" not in shown and shown.startswith("Before.")
    assert shown.count("\n") == text.count("\n")
    assert mask.values or mask.withheld


@pytest.mark.parametrize(
    "value",
    [
        "<tr><th>name</th><th>headphone</th></tr><tr><td>Call by phone</td></tr>",
        "<ns:phones>2</ns:phones> A **phone** is handy.\n## Phone support\n_phone: 1",
        "| name | city |\n|---|---|\n| al | Oslo |",
        'wanted = ["name", "phone"]',
        {"columns": ["name", "city"], "rows": [["al", "Oslo"]], "tags": ["phone"]},
        {"fields": ["name", "phone"], "items": [{"name": "al", "tags": ["a", "b"]}]},
    ],
)
def test_other_content_is_left_alone(value):
    assert FieldMask(["phone"]).data(value) == value
