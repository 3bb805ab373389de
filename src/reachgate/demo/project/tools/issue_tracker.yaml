tool:
  name: issue_tracker
  owner: support
  adapter: sql
  config: {url: "sqlite:///tickets.db"}
  operations:
    get_ticket:
      description: Read one ticket.
      sql: SELECT id, title, title_en, body FROM tickets WHERE id = :ticket
      examples: [{ticket: T-1001}]
    create_comment:
      description: Comment on a ticket, where the customer can read it.
      sql: INSERT INTO comments (ticket, body) VALUES (:ticket, :body)
