agent:
  id: diagnostic_agent
  name: 根因诊断代理
  instructions: >
    Search the code for the cause of the fault. Answer with the file and line, the cause, and
    your advice.
  capabilities: [code_repo.search_code, agents.read_output]
  policies:
    - effect: allow
      operation: code_repo.search_code
      constraints: {branch: [main, release]}   # add dev, and run the demo again
    - effect: deny
      operation: issue_tracker.create_comment
      hint: Put your advice in your report.
    - {effect: allow, operation: agents.read_output, resource: "output:triage_agent"}
  limits:
    - {operation: code_repo.search_code, rate: 20/run}
  shares_with: [report_agent]
