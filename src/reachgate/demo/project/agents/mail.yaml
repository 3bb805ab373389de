agent:
  id: mail_agent
  name: 邮件助理
  guard: true   # No rule names an address. The guard holds what untrusted text may have caused.
  policies:
    - {effect: allow, operation: "mail.*"}
