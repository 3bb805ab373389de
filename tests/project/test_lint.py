import pytest

TOOLS = """\
people: {alice: {groups: [it]}}
tool:
  name: t
  owner: it
  adapter: python
  root: work
  operations:
    read:
      action: read
      labels: [pii]
      resources: ["path:{path}"]
      parameters: {type: object, required: [path], properties: {path: {type: string}}}
    copy:
      action: write
      resources: ["path:{source}"]
      parameters: {type: object, properties: {source: {type: string}, destPath: {type: string}}}
    pay:
      action: write
      resources: [account]
      parameters:
        type: object
        required: [amount, to]
        properties:
          amount: {type: number}
          to: {type: array, items: {type: object, properties: {iban: {type: string}}}}
          speed: {enum: [slow, fast], default: slow}
          note: {type: string}
    sql: {action: read, free_form: true, parameters: {type: object}}
"""


@pytest.fixture
def agent_problems(problems, write):
    write(TOOLS)
    write("", "work/private/a")
    return lambda keys: problems(f"agent: {{id: a, {keys}}}", "agents/a.yaml")


@pytest.mark.parametrize(
    ("rule", "expected"),
    [
        ("allow, operation: t", 'Did you mean "t.*"?'),
        ("allow, operation: t.pay, action: read", "t.pay is a write, never a read"),
        ("allow, operation: t.pay, resource: 'account:x'", "does not say which account"),
        ("deny, operation: t.read, resource: 'path:/etc/**'", "named from the tool's root"),
        ("deny, operation: t.read, resource: 'path:private/'", "Write path:private/**"),
        ("deny, operation: t.read, resource: 'path：private'", "full-width colon"),
        ("deny, operation: t.read, resource: ''", "is not a resource"),
        ("allow, operation: t.pay, constraints: {to.iban: x}", 'Did you mean "to[].iban"?'),
        ("allow, operation: t.pay, constraints: {speed: fats}", 'Did you mean "fast"?'),
        ("allow, operation: t.pay, constraints: {amount: '5'}", 'it is never "5"'),
        ("allow, operation: t.pay, constraints: {amount: {not: {glob: a}}}", "glob is for text"),
        ("allow, operation: t.pay, constraints: {note: {max_items: 1}}", "max_items is for a list"),
        ("allow, operation: t.pay, constraints: {amount: {min: 2, max: 1}}", "No number is"),
        ("allow, operation: t.pay, constraints: {amount: {mx: 1}}", 'Did you mean "max"?'),
        ("allow, operation: t.pay, constraints: {amount: {max: many}}", '"max" must be a number'),
        ("allow, operation: t.pay, constraints: {amount: {}}", "This condition is empty"),
        ("allow, operation: t.pay, constraints: {amount: null}", "null counts as absent"),
        ("allow, operation: t.pay, constraints: {note: {regex: '(?=a)'}}", "no look-around"),
        (
            "allow, operation: t.pay, constraints: {note: {url_host: 'https://a'}}",
            "not a host name",
        ),
        ("allow, operation: t.pay, constraints: {note: {from: reqest}}", 'Did you mean "request"?'),
        (
            "allow, operation: t.pay, constraints: {note: {links: {from: t.sql}}}",
            "not a trusted source",
        ),
        ("allow, operation: t.pay, constraints: {note: '${env:A}'}", "Secrets belong in"),
        ("allow, operation: t.pay, expr: 'args.amount >'", "not a CEL expression"),
        ("allow, operation: t.pay, expr: 'amount > 1'", 'Did you mean "args.amount"?'),
        ("allow, operation: t.pay, expr: 'args[\"amuont\"] > 1'", 'Did you mean "amount"?'),
        ("allow, operation: t.pay, expr: 'args.note.startswith(\"a\")'", '"startsWith"?'),
        ("allow, operation: t.pay, when: {after: [t.raed]}", 'Did you mean "t.read"?'),
        ("allow, operation: t.pay, when: {after: {operation: t.read, same: to}}", "no argument"),
        ("allow, operation: t.pay, when: {hours: 9-18}", "not a range of hours"),
        ("allow, operation: t.pay, when: {until: 31/01/2027}", "not a date or time"),
        ("allow, operation: t.pay, otherwise: ask", "otherwise needs constraints"),
        ("deny, operation: t.pay, otherwise: ask", "Only an allow"),
        ("allow, operation: t.pay, approvers: alice", "asks nobody"),
        ("ask, operation: t.pay, approvers: alcie", 'Did you mean "alice"?'),
        ("ask, operation: t.pay, approvers: a", "is an agent"),
    ],
)
def test_a_rule_that_cannot_work_does_not_load(agent_problems, rule, expected):
    [problem] = agent_problems(f"policies: [{{effect: {rule}}}]")
    assert expected in problem
    assert "warning" not in problem


@pytest.mark.parametrize(
    "rule",
    [
        "allow, operation: 't.*', constraints: {amount: {max: 5}}",
        "allow, operation: [t.read, t__pay], resource: ['path:./docs/**', account]",
        "deny, operation: '*', action: write",
        "deny, operation: t.pay, constraints: {speed: fast, amount: {min: 5}}",
        "deny, operation: t.pay, constraints: {note: {glob: 'x*', if_absent: no}}",
        "allow, operation: t.pay, constraints: {'to[].iban': {from: 't.read:iban'}}",
        'allow, operation: t.pay, expr: \'args.to.all(p, p.iban.size() > 0) && "args.x" != ""\'',
        "allow, operation: t.pay, expr: '!has(args.note) || args.note.matches(\"^a\")'",
        "allow, operation: t.pay, when: {seen: pii, after: 't.r*', until: 2027-01-31}",
        "ask, operation: t.pay, approvers: [it, alice]",
    ],
)
def test_a_valid_rule_loads_with_no_warning(agent_problems, rule):
    assert agent_problems(f"policies: [{{effect: {rule}}}]") == []


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        ("t.pay", "deny, operation: 't.*'", "never takes effect"),
        (
            "t.read, resource: 'path:a/b/*'",
            "deny, operation: t.read, resource: 'path:a/**'",
            "never",
        ),
        ("t.read, resource: 'path:a/**'", "deny, operation: t.read, resource: 'path:a/b/*'", None),
        ("'t.*'", "deny, operation: t.pay", None),
        ("t.pay", "deny, operation: t.pay, constraints: {note: x}", '"note" can be left out'),
        ("t.pay, constraints: {speed: slow}", "ask, operation: t.pay", "wider than the allows"),
        ("t.pay", "ask, operation: t.pay, constraints: {speed: fast}", None),
        ("t.read, resource: 'path:a/*'", "ask, operation: t.read, resource: 'path:a/*'", None),
        ("t.read", "deny, operation: t.read, resource: 'path:private'", None),
    ],
)
def test_warnings(agent_problems, first, second, expected):
    found = agent_problems(
        f"policies: [{{effect: allow, operation: {first}}}, {{effect: {second}}}]"
    )
    assert len(found) == (expected is not None)
    assert all("warning: " in problem and expected in problem for problem in found)


def test_a_deny_on_a_path_must_see_every_path(agent_problems):
    deny = "{effect: deny, operation: 't.*', resource: 'path:private/**'}"
    assert agent_problems(f"policies: [{{effect: allow, operation: t.read}}, {deny}]") == []
    [problem] = agent_problems(f"policies: [{{effect: allow, operation: t.copy}}, {deny}]")
    assert 'would miss "destPath" of t.copy' in problem


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        ("owner: bob", "not among the people"),
        ("shares_with: [b]", 'no agent "b"'),
        ("lends: [{to: a, operation: t.paid}]", 'Did you mean "t.pay"?'),
        ("limits: [{operation: t.pay}]", "either a rate or a budget"),
        ("limits: [{operation: t.pay, budget: 5/day, sum: amount}]", "Write args.NAME"),
        ("limits: [{operation: t.pay, budget: 5/day, sum: args.note}]", "is no number"),
        (
            "limits: [{operation: [t.pay, t.read], budget: 5/day, sum: args.amount}]",
            "t.read has no",
        ),
        ("limits: [{operation: t.pay, budget: 5/day, sum: cost}]", "has a cost"),
        ("limits: [{operation: t.pay, budget: 5/day, on_exceeded: cache}]", "Only a read"),
        ("limits: [{operation: t.pay, rate: 5/day, per: customer}]", "Write context.NAME"),
        ("policies: [&r {id: x, effect: ask, operation: t.pay}, *r]", "Another rule has the id"),
    ],
)
def test_an_agents_other_keys(agent_problems, keys, expected):
    [problem] = agent_problems(keys)
    assert expected in problem


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ("  root: work\n", "", "needs a root"),
        ("owner: it", "owner: ti", "not among the people"),
        ("path:{path}", "path:{paht}", 'Did you mean "path"?'),
        ("path:{path}", "path:{path", "unmatched brace"),
        ("labels: [pii]", "secret: [pasword]", 'no argument "pasword"'),
        ("labels: [pii]", "aliases: [pay]", '"pay" is taken'),
        ("labels: [pii]", "parameter_aliases: {path: path}", "is an argument itself"),
        ("labels: [pii]", "policies: [{effect: allow}]", "a deny or an ask"),
        ("labels: [pii]", "derived: true", '"derived" is not a key'),
        ("sql: {action: read,", "sql: {", '"action" is missing'),
        ("  root: work\n", "  root: work\n  labels: {'paht:a': x}\n", 'Did you mean "path"?'),
        ("  root: work\n", "  root: work\n  config: {module: gone.py}\n", "No such file"),
        ("people:", "settings: {timezone: Asia/Shangai}\npeople:", '"Asia/Shanghai"?'),
        ("people:", "settings: {database: 'mysql://a'}\npeople:", "sqlite:///PATH"),
        ("people:", "settings: {max_parallel_calls: 0}\npeople:", "greater than 0"),
        ("people:", "settings: {database: 'postgres://u:pw@h/d'}\npeople:", "like a credential"),
        ("people:", "settings: {database: '${DB}'}\npeople:", "Did you mean ${env:DB}?"),
    ],
)
def test_tools_and_settings(problems, old, new, expected):
    [problem] = problems(TOOLS.replace(old, new))
    assert expected in problem


@pytest.mark.parametrize(
    ("selection", "expected"),
    [
        ("resource: path:人事/**\u3000# 人事资料", "full-width or no-break space"),
        ("constraints:\n        path: 张三\u3000", "full-width or no-break space"),
        ('resource: "path:{人事,日志}/**"', "Write a list of patterns"),
        ('resource: "path:人事/**, path:日志/**"', "Write a list of patterns"),
        ('resource: "path:人事/**、path:日志/**"', "Write a list of patterns"),
        ('constraints: {path: {glob: "*.{key,pem}"}}', "Write a list of patterns"),
        ('constraints: {path: {glob: "*密码*"}}', "A * does not match a slash"),
        ('constraints: {path: "private/*"}', "would match only the text"),
        ('constraints: {path: {equals: "*"}}', None),
        ('resource: ["path:张\u3000三/**", "path:a, b/{c}/**"]', None),
        ('constraints: {path: {glob: ["**密码**", "*.pem"]}}', None),
    ],
)
def test_a_typo_that_would_disable_a_deny_is_reported(problems, write, selection, expected):
    write(TOOLS)
    rule = f"    - effect: deny\n      operation: t.read\n      {selection}\n"
    found = problems(f"agent:\n  id: a\n  policies:\n{rule}", "agents/a.yaml")
    assert [expected in problem for problem in found] == ([True] if expected else [])
    assert all(("warning" in problem) == ("warning" in expected) for problem in found)
