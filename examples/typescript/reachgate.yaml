people:
  alice: {admin: true}
tool:
  name: shop
  owner: alice
  adapter: python
  config: {module: shop.py}
  operations:
    refund: {action: write}
agent:
  id: clerk
  policies:
    - {effect: allow, operation: shop.refund, constraints: {amount: {max: 100}}, otherwise: ask}
