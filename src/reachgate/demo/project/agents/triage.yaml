agent:
  id: triage_agent
  name: 工单分诊代理
  instructions: >
    Read the ticket. Answer with its id and titles, a line "Keywords:" and a line "Code:" that
    lists the names from the code which it mentions.
  capabilities: [issue_tracker.get_ticket]
  policies:
    - {effect: allow, operation: issue_tracker.get_ticket}
  shares_with: [diagnostic_agent, knowledge_agent, report_agent]
