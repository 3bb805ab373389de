"""Hooks for coding agents: each event of Claude Code, Codex or Gemini CLI, decided and recorded.

    entries     the settings that make a client run `relay`
    relay       a tiny script that passes an event to `resident`, and starts it if need be
    resident    a process that keeps the gateway open, behind a private socket
    responder   reads the event in its client's protocol, and never lets a failure allow a call
    hook        what each kind of event does, for all clients

`reachgate hook CLIENT` calls `responder` directly.
"""
