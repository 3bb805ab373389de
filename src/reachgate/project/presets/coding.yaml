- id: ordinary-work
  effect: allow
  operation: coding.*
- id: credential-files
  effect: deny
  operation: coding.*
  action: read
  resource: ["file:**/.env"]
  hint: This file holds credentials.
- id: discard-changes
  effect: ask
  operation: coding.*
  resource: [command:git reset --hard]
  hint: This discards work that is not committed.
- id: force-push
  effect: ask
  operation: coding.*
  resource: [command:git push --force]
  hint: This rewrites history that others may have.
- id: sudo
  effect: ask
  operation: coding.*
  resource: [command:sudo]
  hint: This runs as another user.
- id: unknown
  effect: ask
  operation: coding.*
  resource: unknown
  hint: What this would do cannot be told before it runs.
