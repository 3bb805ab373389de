team:
  id: ticket
  mode: parallel
  steps:
    - {agent: triage_agent, task: Extract the ticket's keywords.}
    - {agent: diagnostic_agent, task: Find the cause., needs: [triage_agent]}
    - {agent: knowledge_agent, task: Find similar tickets., needs: [triage_agent]}
    - agent: report_agent
      task: Write the report.
      needs: [triage_agent, diagnostic_agent, knowledge_agent]
