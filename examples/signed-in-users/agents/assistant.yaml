# No rule names a user. The row filter and Gitea itself keep users apart.
agent:
  id: assistant
  owner: platform
  policies:
    - {effect: allow, operation: sales.query, resource: "table:deals"}
    - {effect: allow, operation: gitea.repositories}
