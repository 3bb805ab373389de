people:
  alice: {groups: [payments], admin: true}
  bob: {groups: [payments]}
tool:
  name: shop
  owner: payments
  adapter: python
  config: {module: shop.py}
  operations:
    customer: {action: read, labels: [pii], resources: ["customer:{id}"]}
    mail: {action: write}
    fetch: {action: read}
    refund: {action: write, cost: 0.5}
    login: {action: write, secret: [password]}
    close: {action: write}
    export: {action: read}
---
agent:
  id: support
  policies:
    - {effect: allow, operation: [shop.customer, shop.fetch, shop.login]}
    - {effect: deny, operation: shop.fetch, when: {seen: [pii]}}
    - effect: allow
      operation: shop.mail
      constraints: {to: {from: [request, shop.customer]}, body: {links: {from: [shop.customer]}}}
    - effect: allow
      operation: shop.refund
      constraints: {amount: {max: 100}}
      when: {after: [shop.customer], context: {tier: gold}}
      otherwise: ask
  limits:
    - {operation: shop.refund, budget: 500/day, sum: args.amount}
    - {operation: shop.login, rate: 2/hour}
---
agent: {id: newcomer, observe_until: 2027-01-20}
---
agent: {id: stopped, policies: [{effect: allow, operation: shop.fetch}]}
---
team: {id: desk, steps: [{agent: support}]}
