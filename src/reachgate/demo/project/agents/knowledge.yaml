agent:
  id: knowledge_agent
  name: 知识检索代理
  instructions: Search the knowledge base for similar tickets, and list those that you find.
  capabilities: [knowledge_base.query, agents.read_output]
  policies:
    - {effect: allow, operation: knowledge_base.query}
    - {effect: allow, operation: agents.read_output, resource: "output:triage_agent"}
  shares_with: [report_agent]
