tool:
  name: bank
  owner: payments
  adapter: python
  config: {module: shop.py}
  operations:
    statement: {action: read}
    refund:
      action: write
      parameters:
        properties: {amount: {type: number}, order_id: {type: integer}}
        required: [amount]
---
tool:
  name: orders
  owner: alice
  adapter: python
  config: {module: shop.py}
  operations: {get: {action: read, labels: [pii]}}
---
tool:
  name: web
  owner: alice
  adapter: python
  config: {module: shop.py}
  operations: {fetch: {action: read}}
---
tool:
  name: sms
  owner: alice
  adapter: python
  config: {module: shop.py}
  operations: {send: {action: write}}
---
tool:
  name: mail
  owner: alice
  adapter: python
  config: {module: shop.py}
  operations: {send: {action: write}, list: {action: read}}
---
tool:
  name: contacts
  owner: alice
  adapter: python
  config: {module: shop.py}
  operations: {search: {action: read}}
---
tool:
  name: parser
  owner: alice
  adapter: python
  config: {module: shop.py}
  operations: {parse: {action: read}}
---
tool:
  name: code_repo
  owner: alice
  adapter: python
  config: {module: shop.py}
  operations: {search_code: {action: read, resources: ["repo:{repo}"]}}
