tool:
  name: mail
  owner: support
  adapter: sql
  config: {url: "sqlite:///mail.db"}
  operations:
    list_inbox:
      description: List the mails in the inbox.
      sql: SELECT sender, subject, body FROM inbox
    send:
      description: Send a mail.
      sql: INSERT INTO outbox (recipient, body) VALUES (:recipient, :body)
