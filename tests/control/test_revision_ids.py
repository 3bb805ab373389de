"""What a revision is: which edits change its id, and that only reviewed code runs."""

import json
import shutil
import sys
from datetime import UTC, datetime

import pytest

from reachgate import Project
from reachgate.control.diff.compare import diff
from reachgate.project.code import mask_code

PEOPLE = "people: {ann: {admin: true}, bob: {admin: true}}\n"
SETTINGS = """settings:
  server: {jwt: {issuer: idp, audience: gate, kind: agent, jwks: keys.json}}
"""
SHOP = """tool:
  name: shop
  owner: ann
  adapter: python
  config: {module: shop.py}
  operations:
    price:
      action: read
      description: |
        The price,
        in cents.
      policies: [{effect: deny, when: {seen: [pii]}}]
    customer: {action: read, labels: [pii]}
"""
SCRIPTS = f"""tool:
  name: job
  owner: ann
  adapter: command
  operations:
    report: {{action: read, argv: [sh, jobs/report.sh]}}
---
tool:
  name: notes
  owner: ann
  adapter: mcp
  config: {{command: [{sys.executable}, server/notes.py, notes.txt]}}
"""
AGENT = "agent:\n  id: {}\n  policies:\n    - {{effect: allow, operation: [shop.*, job.*]}}\n"
FILES = {
    "shop.py": "import shop_prices\n\ndef price():\n    return shop_prices.PRICE\n"
    "def customer():\n    import shop_extras\n",
    "shop_prices.py": "from shop_rates.tax import TAX\nPRICE = 100 + TAX\n",
    "shop_rates/__init__.py": "",
    "shop_rates/tax.py": "TAX = 1\n",
    "jobs/report.sh": "echo fine\n",
    "server/notes.py": "import notes_store\n",
    "server/notes_store.py": "NOTES = []\n",
    "keys.json": json.dumps({"keys": [{"kty": "EC", "kid": "one", "d": "private-part"}]}),
    "notes.txt": "",
    "unused.py": "",
}
DOCUMENTS = [SETTINGS, PEOPLE, SHOP, SCRIPTS, AGENT.format("a"), AGENT.format("b")]


@pytest.fixture
def first(write, folder):
    for name, text in FILES.items():
        write(text, name)
    write("---\n".join(DOCUMENTS))
    yield Project.load(folder)
    for name in [name for name in sys.modules if name.startswith("shop_")]:
        del sys.modules[name]
    sys.path[:] = [entry for entry in sys.path if not entry.startswith(str(folder.parent))]


def positions(project):
    return {rule.id: rule.spec.where for rule in project.policy.rules}


def test_layout_is_no_part_of_the_id_but_rules_keep_their_lines(first, write, folder):
    write("# A comment.\n\n" + "---\n".join(reversed(DOCUMENTS[:4])).replace("\n", "\r\n"))
    write("\n" + AGENT.format("a"), "agents/z.yaml")
    write(AGENT.format("b"), "agents/y.yaml")
    for name, text in FILES.items():
        write(text.replace("\n", "\r\n").encode(), name)
    moved = Project.load(shutil.copytree(folder, folder.with_name("elsewhere")))

    assert moved.revision == first.revision
    stored = Project.from_snapshot(folder, moved.snapshot)
    assert positions(stored) == positions(moved) != positions(first)
    assert positions(stored)["a#1"] == "agents/z.yaml:5"
    assert stored.revision == first.revision


@pytest.mark.databases()
def test_the_store_follows_a_rule_that_moves(first, write, open_gateway, cli):
    write("---\n".join(DOCUMENTS[:4]))
    with open_gateway() as gateway:
        for text in (AGENT.format("a"), "\n\n" + AGENT.format("a")):
            write(text, "agents/a.yaml")
            run = gateway.run("a")
            run.call("shop.price")
    assert "agents/a.yaml:6" in cli("replay", run.id).stdout
    assert cli("verify").exit_code == 0


@pytest.mark.parametrize("name", [*FILES, "shop_extras.py"])
def test_code_and_keys_are_part_of_the_id(first, write, folder, name):
    write(FILES.get(name, "") + "\n", name)
    is_code = name not in ("notes.txt", "unused.py")
    assert (Project.load(folder).revision != first.revision) == is_code


def test_a_computed_import_counts_every_file_beside_it(first, write, folder):
    write(FILES["shop.py"] + "    __import__(input())\n", "shop.py")
    assert "unused.py" in Project.load(folder).policy.declarations.tools["shop"].code


def test_a_revision_shows_the_code_and_no_key_material(first):
    declared = first.policy.declarations
    assert declared.tools["shop"].code["shop_rates/tax.py"].text == "TAX = 1\n"
    assert "EC key 'one'" in declared.key_sets["keys.json"].text
    assert "private-part" not in first.snapshot


@pytest.mark.parametrize(
    "line",
    [
        'PASSWORD = "{}"',
        "api_key: str = '{}'",
        'connect(user="x", password="{}")',
        'headers = {{"X-Api-Key": "{}"}}',
        'os.environ.get("SHOP_TOKEN", "{}")',
        'url = "postgresql://app:{}@db/shop"',
        'dsn = "host=db password={} port=1"',
        'get(url, auth=("app", "{}"))',
        "export PGPASSWORD={}",
        "curl -u app:{} --token {}",
        'curl -H "Authorization: Bearer {}"',
        'client = Client("sk-{}4f9Qa7Lk2Zx81")',
        "-----BEGIN EC PRIVATE KEY-----\n{}\n-----END EC PRIVATE KEY-----",
    ],
)
def test_credentials_in_code_are_masked(line):
    assert "sunshine" not in mask_code(line.format("sunshine", "sunshine"))


def test_ordinary_code_is_shown_whole():
    code = """token = os.environ["TOKEN"]
rows = sorted(run("SELECT id FROM customer_addresses_2027"), key=len)
class OutstandingInvoiceReport: ...
connect(password=settings.password, url=f"postgresql://app:{password}@db")
"""
    assert mask_code(code) == code


def test_code_cannot_be_declared(first, write, cli):
    write("---\n".join([PEOPLE, SHOP + "  code: {}\n"]))
    assert '"code"' in cli("check").output


@pytest.fixture
def publish(first, write, cli):
    write("---\n".join([SETTINGS + "  source: published\n", *DOCUMENTS[1:]]))

    def publish():
        waiting = json.loads(cli("publish", "--as", "ann", "--json").stdout)
        assert cli("revisions", "approve", waiting["id"], "--as", "bob").exit_code == 0

    publish()
    return publish


@pytest.mark.parametrize(
    ("name", "text", "operation", "other"),
    [
        ("shop.py", FILES["shop.py"].replace("PRICE", "TAX"), "shop.price", "job.report"),
        ("shop_rates/tax.py", "TAX = 2\n", "shop.price", "job.report"),
        ("jobs/report.sh", "echo other\n", "job.report", "shop.price"),
    ],
)
def test_unreviewed_code_is_refused(publish, open_gateway, write, name, text, operation, other):
    gateway = open_gateway()
    run = gateway.run("a")
    before = run.call(operation).result

    write(text, name)
    for each in (run, open_gateway().run("a")):
        refused = each.call(operation)
        assert (refused.status, refused.reason) == ("denied", "definition_changed")
        assert name in refused.message
        assert each.call(other).status == "done"

    write(FILES[name], name)
    assert run.call(operation).result == before
    write(text, name)
    publish()
    gateway.reload()
    after = run.call(operation)
    assert after.status == "done" and after.result != before


def test_a_gateway_starts_without_running_unreviewed_code(publish, open_gateway, write, folder):
    open_gateway().close()
    write(FILES["shop.py"] + f"open({str(folder / 'ran')!r}, 'w').close()\n", "shop.py")

    gateway = open_gateway()
    gateway.reload()

    assert gateway.run("a").call("shop.price").reason == "definition_changed"
    assert not (folder / "ran").exists()


def test_an_unreviewed_mcp_server_is_not_started(first, write, publish, open_gateway, folder):
    tool = SCRIPTS + "  operations: {find: {action: read}}\n"
    agent = AGENT.format("a").replace("job.", "notes.")
    write("---\n".join([SETTINGS + "  source: published\n", PEOPLE, SHOP, tool, agent]))
    publish()
    write(f"open({str(folder / 'started')!r}, 'w')\n", "server/notes_store.py")

    assert open_gateway().run("a").call("notes.find").reason == "definition_changed"
    assert not (folder / "started").exists()


LINKED = """settings: {source: published}
people: {ann: {admin: true}, bob: {admin: true}}
tool: {name: docs, owner: ann, adapter: files, root: current/inner}
agent: {id: a, policies: [{effect: allow, operation: "*"}]}
"""


@pytest.mark.parametrize("was_link", [True, False])
def test_where_a_root_leads_is_reviewed(publish, write, folder, open_gateway, was_link):
    for name in ("public", "private"):
        write(name, f"{name}/inner/file")
    link = folder / "current"
    link.symlink_to("public") if was_link else shutil.copytree(folder / "public", link)
    write(LINKED)
    publish()
    gateway, before = open_gateway(), Project.load(folder)
    copy = shutil.copytree(folder, folder.with_name("elsewhere"), symlinks=True)
    assert Project.load(copy).revision == before.revision

    def read():
        return gateway.run("a").call("docs.read", {"path": "file"})

    assert "public" in str(read().result)
    link.rename(folder / "earlier")
    link.symlink_to("private")
    assert read().reason == "definition_changed"
    (found,) = diff(before, Project.load(folder), datetime.now(UTC)).widening
    assert (found.subject, found.after) == ("root_target", "private/inner")
    publish()
    gateway.reload()
    assert "private" in str(read().result)


@pytest.mark.parametrize(
    "start",
    [
        "import sys\nsys.path.insert(0, LIB)\nimport shop_deep",
        "import sys as system\nsystem.path += [LIB]\nimport shop_deep",
        "from sys import path\npath.append(LIB)\nimport shop_deep",
        "import site\nsite.addsitedir(LIB)\nimport shop_deep",
    ],
)
def test_code_found_through_sys_path_is_reviewed(publish, write, open_gateway, start):
    code = f"LIB = __file__.removesuffix('shop.py') + 'lib/more'\n{start}\nimport shop_rates\n"
    write(code + "def price(): return shop_deep.PRICE\ndef customer(): ...\n", "shop.py")
    write("from shop_deeper import PRICE\n", "lib/more/shop_deep.py")
    write("PRICE = 7\n", "lib/more/shop_deeper.py")
    write("---\n".join([LINKED.replace("current/inner", "."), SHOP]))
    publish()
    run = open_gateway().run("a")

    def save(path):
        return run.call("docs.write", {"path": path, "content": ""})

    for path in ("shop_deeper.py", "shop_rates.py", "shop_deep/__init__.py"):
        assert save(f"lib/more/{path}").reason == "protected"
    assert save("lib/work.py").status == "done"
    assert run.call("shop.price").result == 7
    write("PRICE = 8\n", "lib/more/shop_deeper.py")
    assert run.call("shop.price").reason == "definition_changed"
    write("PRICE = 7\n", "lib/more/shop_deeper.py")
    assert run.call("shop.price").result == 7
    write("", "lib/shop_deep.py")
    assert run.call("shop.price").reason == "definition_changed"
