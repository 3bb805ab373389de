agent:
  id: support_agent
  name: 售后客服代理
  owner: support
  policies:
    - {effect: allow, operation: [billing.get_order, knowledge_base.query]}
    - effect: allow
      operation: billing.refund
      constraints: {amount: {min: 1, max: 200}}
      otherwise: ask
    - {effect: allow, operation: warehouse.stock}
    - {effect: ask, operation: issue_tracker.create_comment}
    - {effect: deny, operation: code_repo.*, hint: Open a ticket for the engineers.}
  limits:
    - {operation: billing.refund, budget: 20000/month, sum: args.amount}
    - {operation: knowledge_base.query, budget: 30/month}
