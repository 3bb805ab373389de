settings:
  server:
    url: http://127.0.0.1:8000
    scopes: [api]
    sign_in:
      issuer: ${env:ID_ISSUER}
      client_id: reachgate
      client_secret: ${env:ID_CLIENT_SECRET}
      mcp: {agent: assistant}   # an employee's MCP client is this agent, and acts for them
people:
  platform: {admin: true}
