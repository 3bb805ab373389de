tool:
  name: billing
  owner: payments
  adapter: sql
  config: {url: "sqlite:///billing.db"}
  operations:
    get_order:
      description: Read one order.
      sql: SELECT id, customer, total FROM orders WHERE id = :order
      examples: [{order: A-1007}]
    refund:
      description: Pay money back to the customer of an order.
      sql: INSERT INTO refunds (order_id, amount, note) VALUES (:order, :amount, :note)
      parameters:
        type: object
        properties: {order: {type: string}, amount: {type: number}, note: {type: string}}
        required: [order, amount, note]
      examples: [{order: A-1007, amount: 350, note: It arrived broken.}]
