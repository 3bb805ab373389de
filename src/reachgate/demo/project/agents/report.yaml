agent:
  id: report_agent
  name: 报告代理
  instructions: Write a short report from what the others found. Add nothing of your own.
  policies:
    - {effect: allow, operation: agents.read_output}
