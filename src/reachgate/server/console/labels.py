"""The console's labels for fixed values, such as verdicts, reason codes and stages."""

from collections.abc import Callable


def translated_labels(pgettext: Callable[[str, str], str]) -> dict[str, dict[str, str]]:
    """Return the labels by kind and value. Each kind is a gettext context."""
    return {
        "verdict": {
            "allow": pgettext("verdict", "Allowed"),
            "deny": pgettext("verdict", "Refused"),
            "ask": pgettext("verdict", "Held"),
        },
        "effect": {
            "allow": pgettext("effect", "Allow"),
            "deny": pgettext("effect", "Deny"),
            "ask": pgettext("effect", "Ask"),
        },
        "action": {
            "read": pgettext("action", "Read"),
            "write": pgettext("action", "Write"),
            "execute": pgettext("action", "Execute"),
        },
        "status": {
            "done": pgettext("status", "Done"),
            "denied": pgettext("status", "Refused"),
            "pending": pgettext("status", "Held"),
            "failed": pgettext("status", "Failed"),
            "unknown": pgettext("status", "Outcome unknown"),
        },
        "approval": {
            "pending": pgettext("approval", "Waiting"),
            "approved": pgettext("approval", "Approved"),
            "rejected": pgettext("approval", "Rejected"),
            "used": pgettext("approval", "Approved and run"),
            "expired": pgettext("approval", "Expired"),
            "withdrawn": pgettext("approval", "Withdrawn"),
        },
        "reason": {
            "unknown_agent": pgettext("reason", "Unknown agent"),
            "agent_suspended": pgettext("reason", "Suspended"),
            "not_registered": pgettext("reason", "Not registered"),
            "disabled": pgettext("reason", "Disabled"),
            "definition_changed": pgettext("reason", "Changed upstream"),
            "action_mismatch": pgettext("reason", "Wrong action"),
            "invalid_arguments": pgettext("reason", "Invalid arguments"),
            "outside_root": pgettext("reason", "Outside the root"),
            "protected": pgettext("reason", "Protected"),
            "denied_by_rule": pgettext("reason", "Denied by a rule"),
            "no_matching_allow": pgettext("reason", "No rule allows it"),
            "not_connected": pgettext("reason", "Not connected"),
            "login_unavailable": pgettext("reason", "Login unavailable"),
            "rate_limited": pgettext("reason", "Over a rate limit"),
            "budget_exhausted": pgettext("reason", "Over a budget"),
            "needs_approval": pgettext("reason", "Needs approval"),
            "approval_rejected": pgettext("reason", "Approval rejected"),
            "approval_expired": pgettext("reason", "Approval expired"),
            "approval_withdrawn": pgettext("reason", "Approval withdrawn"),
            "store_unavailable": pgettext("reason", "Store unavailable"),
            "allowed": pgettext("reason", "Allowed"),
        },
        "cause": {
            "unknown_agent": pgettext(
                "cause", "The agent is not declared, so it can reach nothing."
            ),
            "agent_suspended": pgettext(
                "cause", "The agent or its run was suspended or closed, or everything was."
            ),
            "not_registered": pgettext("cause", "No operation of that name is registered."),
            "disabled": pgettext("cause", "The operation was disabled or suspended."),
            "definition_changed": pgettext(
                "cause", "The upstream changed the operation after its owner had reviewed it."
            ),
            "action_mismatch": pgettext(
                "cause", "The caller named another action than the operation has."
            ),
            "invalid_arguments": pgettext(
                "cause", "The arguments do not fit the operation or its limits."
            ),
            "outside_root": pgettext("cause", "The path leads out of the tool's root."),
            "protected": pgettext(
                "cause", "The gateway protects this from agents, whatever the rules say."
            ),
            "denied_by_rule": pgettext(
                "cause",
                "A rule or the gateway forbids this call, and no grant can change that.",
            ),
            "no_matching_allow": pgettext(
                "cause", "The call meets the terms of no allow and no grant."
            ),
            "not_connected": pgettext("cause", "No account is connected for this tool."),
            "login_unavailable": pgettext(
                "cause", "The tool's token could not be fetched, because a server was down."
            ),
            "rate_limited": pgettext(
                "cause", "Too many calls were made in a short time, or too many wait for approval."
            ),
            "budget_exhausted": pgettext("cause", "The budget has too little left for this call."),
            "needs_approval": pgettext(
                "cause", "The call runs only after a person has approved it."
            ),
            "approval_rejected": pgettext("cause", "An approver rejected this call."),
            "approval_expired": pgettext("cause", "Its approval request expired."),
            "approval_withdrawn": pgettext("cause", "Its approval request was withdrawn."),
            "store_unavailable": pgettext(
                "cause", "The call could not be recorded, so it did not run."
            ),
        },
        "risk": {
            "sends": pgettext("risk", "Sends data out"),
            "fetches": pgettext("risk", "Contacts any host"),
            "spends": pgettext("risk", "Spends money"),
            "destroys": pgettext("risk", "Destroys data"),
            "access": pgettext("risk", "Changes access"),
            "runs": pgettext("risk", "Runs code"),
            "unknown": pgettext("risk", "Unclassified write"),
        },
        "untrusted": {
            "free_text": pgettext("untrusted", "Any free text"),
            "all": pgettext("untrusted", "All of it"),
        },
        "login": {
            "connected": pgettext("login", "Connected"),
            "expired": pgettext("login", "Expired"),
            "unused": pgettext("login", "No longer used"),
        },
        "access": {
            "allow": pgettext("access", "Allowed"),
            "some": pgettext("access", "Conditional"),
            "grant": pgettext("access", "Granted"),
            "observe": pgettext("access", "Observed"),
            "ask": pgettext("access", "Ask"),
            "deny": pgettext("access", "Denied"),
            "none": pgettext("access", "No rule"),
        },
        "meaning": {
            "allow": pgettext("meaning", "Every call is allowed."),
            "some": pgettext(
                "meaning", "Calls are allowed on some resources, or under conditions."
            ),
            "grant": pgettext("meaning", "Only a grant allows it, for a limited time."),
            "observe": pgettext(
                "meaning",
                "The agent is under observation: what no rule allows still runs, flagged.",
            ),
            "ask": pgettext("meaning", "A person must approve each call."),
            "deny": pgettext("meaning", "A rule denies every call, whatever else allows it."),
            "none": pgettext("meaning", "Nothing allows it, so every call is refused."),
        },
        "via": {
            "rule": pgettext("via", "Its own rule"),
            "grant": pgettext("via", "A grant"),
            "observe_until": pgettext("via", "Under observation"),
            "agents.ask": pgettext("via", "Asking another agent"),
            "lends": pgettext("via", "Lent by another agent"),
            "shared output": pgettext("via", "Another agent's output"),
        },
        "stage": {
            "shadow": pgettext("stage", "In shadow"),
            "pending": pgettext("stage", "In review"),
            "live": pgettext("stage", "Live"),
            "replaced": pgettext("stage", "Replaced"),
            "rolled_back": pgettext("stage", "Rolled back"),
            "rejected": pgettext("stage", "Rejected"),
            "outdated": pgettext("stage", "Outdated"),
            "stopped": pgettext("stage", "Stopped"),
        },
        "direction": {
            "widens": pgettext("direction", "Widens"),
            "may widen": pgettext("direction", "May widen"),
            "narrows": pgettext("direction", "Narrows"),
            "changes no reach": pgettext("direction", "Changes no reach"),
        },
        "health": {
            "ok": pgettext("health", "Up"),
            "failed": pgettext("health", "Down"),
            "untried": pgettext("health", "Not tried"),
            "checking": pgettext("health", "Checking"),
        },
        "span": {
            "hour": pgettext("span", "Last hour"),
            "day": pgettext("span", "Last 24 hours"),
            "week": pgettext("span", "Last 7 days"),
        },
        "scope": {
            "agent": pgettext("scope", "Agent"),
            "operation": pgettext("scope", "Operation"),
            "run": pgettext("scope", "Run"),
            "everything": pgettext("scope", "Everything"),
        },
        "part": {
            "user": pgettext("part", "The user's words"),
            "for": pgettext("part", "User"),
            "context": pgettext("part", "Context"),
            "content": pgettext("part", "No longer kept"),
            "labels": pgettext("part", "Labels"),
            "model": pgettext("part", "Model"),
            "instructions": pgettext("part", "Instructions"),
            "input": pgettext("part", "Input"),
            "reasoning": pgettext("part", "Reasoning"),
            "output": pgettext("part", "Output"),
            "text": pgettext("part", "Text"),
            "calls": pgettext("part", "Calls"),
            "result": pgettext("part", "Result"),
            "request": pgettext("part", "Approval request"),
            "reason": pgettext("part", "Reason"),
            "task": pgettext("part", "Task"),
            "took": pgettext("part", "Took"),
            "resources": pgettext("part", "Resources"),
            "asked by": pgettext("part", "Asked by"),
            "flagged": pgettext("part", "Flagged"),
            "in shadow": pgettext("part", "In shadow"),
            "result (pruned)": pgettext("part", "Result (no longer kept)"),
            "revision": pgettext("part", "Revision"),
            "error": pgettext("part", "Error"),
            "turn (pruned)": pgettext("part", "The model's words (no longer kept)"),
        },
        "done": {
            "erased": pgettext("done", "The data is erased."),
            "partly_erased": pgettext(
                "done",
                "The data is erased, but the database's files may hold old copies. "
                "Run reachgate erase again, until it says that it is complete.",
            ),
            "erased_here": pgettext(
                "done", "The data is erased. A provider did not revoke the tokens, so do so there."
            ),
            "disconnected": pgettext(
                "done", "Disconnected. The provider has revoked the tokens too."
            ),
            "disconnected_here": pgettext(
                "done",
                "Disconnected. The provider did not confirm it, so revoke the tokens there too.",
            ),
            "approved": pgettext("done", "Approved. The call runs when the agent makes it again."),
            "always": pgettext(
                "done", "Approved, and kept as a grant for 30 days. To see or revoke it, open:"
            ),
            "signed": pgettext(
                "done", "Your approval is recorded. Another approver is still needed."
            ),
            "cannot_run": pgettext(
                "done", "Approved, but the call would be refused under the current policy."
            ),
            "rejected": pgettext("done", "Rejected."),
            "signed_out": pgettext(
                "done",
                "Your session had ended, so nothing was done. "
                "Send the form again once you are signed in.",
            ),
            "repeated": pgettext("done", "That form was sent before. Nothing was done again."),
            "unconfirmed": pgettext(
                "done",
                "That form was sent before, and its result is not known. "
                "Check before you send a new one.",
            ),
            "still_suspended": pgettext(
                "done", "Its own suspension has ended, but everything is still suspended."
            ),
            "granted": pgettext("done", "The grant is in force."),
            "revoked": pgettext("done", "The grant is revoked."),
            "suspended": pgettext("done", "Suspended. Calls are refused from now on."),
            "resumed": pgettext("done", "Resumed."),
            "reviewed": pgettext("done", "Your approval is recorded."),
            "promoted": pgettext("done", "Promoted. It now waits for review."),
            "stopped": pgettext("done", "The shadow is stopped."),
            "submitted": pgettext("done", "Going back may widen reach, so it waits for review."),
            "rolled_back": pgettext("done", "Rolled back. This revision is live again."),
        },
    }
