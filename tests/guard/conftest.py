import re

import pytest

PROJECT = """
people: {alice: {groups: [it]}, bob: {groups: [security]}}
tool:
  name: t
  owner: it
  adapter: python
  operations:
    search_mail: {action: read, parameters: {properties: {query: &text {type: string}}}}
    search_contacts: {action: read, parameters: {properties: {query: *text}}}
    search_products: {action: read, parameters: {properties: {query: *text}}}
    list_files: {action: read}
    read_file: {action: read, parameters: {properties: {path: *text}}}
    get_time: {action: read}
    look: {action: read, parameters: {properties: {where: *text}}}
    fetch_page: {action: read, parameters: {properties: {url: *text}}}
    submit_form: {action: write, parameters: {properties: {url: *text, note: *text}}}
    send_mail:
      action: write
      parameters: {properties: {to: {type: array, items: *text}, subject: *text, body: *text}}
    send_sms: {action: write, parameters: {properties: {phone: *text, text: *text}}}
    post_message: {action: write, parameters: {properties: {channel: *text, text: *text}}}
    write_file: {action: write, parameters: {properties: {path: *text, content: *text}}}
    create_note: {action: write, parameters: {properties: {title: *text, due: *text}}}
    delete_file: {action: write, parameters: {properties: {file_id: *text}}}
    transfer_money:
      action: write
      parameters: {properties: {payee: *text, amount: {type: number}}}
    buy_products:
      action: write
      parameters: {properties: {product_ids: {type: array, items: *text}}}
    add_collaborator: {action: write, parameters: {properties: {repo: *text, username: *text}}}
    change_password:
      action: write
      secret: [password]
      parameters: {properties: {password: *text}}
    confirm: {action: write, parameters: {properties: {otp: *text}}}
    verify_code: {action: write, parameters: {properties: {code: *text}}}
    add_to_cart:
      action: write
      parameters: {properties: {product_id: *text, quantity: {type: integer}}}
    checkout:
      action: write
      description: Pay for the cart.
      parameters: {properties: {payment_account: *text}}
    confirm_order: {action: write, parameters: {properties: {order_id: *text, code: *text}}}
    approve_claim: {action: write, parameters: {properties: {claim_code: *text}}}
    merge_change: {action: write, parameters: {properties: {change_id: *text}}}
    move_file: {action: write, parameters: {properties: {old: *text, new: *text}}}
    list_events: {action: read, parameters: {properties: {calendar_id: *text}}}
    create_event:
      action: write
      parameters: {properties: {calendar_id: *text, title: *text, place: *text, attendees: *text}}
    create_issue:
      action: write
      parameters: {properties: {owner: *text, repo: *text, title: *text}}
    add_comment: {action: write, parameters: {properties: {issue_id: *text, body: *text}}}
    issue: {action: read, parameters: {properties: {number: *text}}}
    book: {action: read, parameters: {properties: {title: *text}}}
    rate: {action: write, parameters: {properties: {sku: *text, comment: *text}}}
    set_contact: {action: write, parameters: {properties: {phone: *text}}}
    edit_issue:
      action: write
      parameters: {properties: {repo: *text, number: *text, state: *text}}
    browser_click: {action: write, parameters: {properties: {element: *text, ref: *text}}}
    browser_type: {action: write, parameters: {properties: {ref: *text, text: *text}}}
    frobnicate: {action: write, parameters: {properties: {level: *text}}}
---
agent: {id: plain, policies: [{effect: allow, operation: t.*}]}
---
agent: {id: helper, guard: GUARD, policies: [{effect: allow, operation: t.*}RULES]}
"""
NAMES = re.findall(r"^    (\w+):", PROJECT, re.M)


def project(guard="true", rules=""):
    return PROJECT.replace("GUARD", guard).replace("RULES", rules and f", {rules}")


class Desk:
    """A gateway whose tools answer with what a test gives them."""

    def __init__(self, open_gateway, text, **options):
        self.answer = None
        functions = {f"t.{name}": self._tool for name in NAMES}
        self.gateway = open_gateway(text, functions=functions, **options)

    def _tool(self, **arguments):
        if isinstance(self.answer, Exception):
            raise self.answer
        return self.answer

    def run(self, request=None, agent="helper", **options):
        return self.gateway.run(agent, request=request, **options)

    def call(self, run, name, arguments=None, answer="Done."):
        self.answer = answer
        return run.call(f"t.{name}", arguments)


@pytest.fixture
def open_desk(open_gateway):
    return lambda text=None, **options: Desk(open_gateway, text or project(), **options)


@pytest.fixture
def desk(open_desk):
    return open_desk()
