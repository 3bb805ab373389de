"""What an erasure does with every column, and with every field of a record.

Whoever adds one must list it here. If a user, an agent or a tool can fill it, it belongs in REMOVED
or REWRITTEN, or is `Erasable`, and `story.py` must fill it with the canary.
"""

REMOVED = {
    "payloads": "body",
    "summaries": "text",
    "runs": "request context unmasked user_id user_details archive_key",
    "records": "content",
    "messages": "text unmasked",
    "marks": "digest",
    "observations": "digests",
    "personal_values": "name value",
    "answers": "key",
    "approvals": "fingerprint subject wording held_call reason search_text",
    "grants": "reason user_id waives",
    "suspensions": "reason",
    "deliveries": "body error",
    "keys": "note claims",
    "sessions": "digest",
    "logins": "user_id key value",
    "shadow_facts": "fact",
    "tasks": "memory",
}
"""Emptied, or deleted with the row. Some are encrypted, so no search for the canary finds them."""

REWRITTEN = {
    "records": "body operation",
    "search_texts": "text operation",
    "runs": "closed_by",
    "counters": "key",
    "hits": "key",
    "window_counts": "name",
    "approvals": "details approved_by rejected_by",
    "grants": "rule given_by revoked_by",
    "keys": "name",
    "shadow_tallies": "operation",
    "tasks": "details",
}
"""Plain text that keeps a part, and loses what is the person's."""

DIGESTS = {
    "records": "mac content_digest",
    "runs": "standing",
    "placeholders": "digest",
    "hidden_entries": "digest",
    "repeats": "key fingerprint",
    "tasks": "key",
    "submissions": "digest",
}
"""Keyed digests that stay, as a limit or a protection depends on them."""

KEPT = {
    "about": "name value",
    "records": "id chain seq at kind agent_id run_id trace_id request_id parent_request_id "
    "disposition version observed erased removal_seq",
    "archived_spans": "chain last first previous mac archive",
    "search_texts": "at agent_id seq kind trace_id disposition",
    "chains": "name seq mac seal",
    "payloads": "id request_id trace_id at",
    "summaries": "request_id",
    "revisions": "id first_seen snapshot",
    "runs": "id agent_id trace_id ancestors askers labels parent_request_id marks opened_at "
    "active_at opening_id last_message_id erased archive continues",
    "messages": "run_id number id",
    "marks": "run_id",
    "observations": "run_id shadow number request_id operation",
    "personal_values": "run_id kind",
    "counters": "operation used",
    "hits": "expires_at request_id operation",
    "window_counts": "hits expires_at",
    "answers": "request_id labels",
    "repeats": "request_id deadline",
    "approvals": "id state agent_id trace_id created_at expires_at used_by edited webhooks",
    "grants": "id agent_id operation created_at expires_at uses_left run_id",
    "suspensions": "scope target by since",
    "deliveries": "id webhook subject attempts due_at expires_at",
    "webhook_states": "name sent_at error paused_until dropped",
    "event_order": "number tag name first last",
    "event_chains": "name seq",
    "keys": "id digest kind run_id issuer_id created_at expires_at revoked_at limits",
    "sessions": "kind key_id expires_at",
    "submissions": "answer sent_at",
    "logins": "tool kind changed_at expires_at",
    "publications": "id state revision details at",
    "shadow_facts": "publication run_id kind",
    "shadow_tallies": "publication agent_id before after reason rule calls example",
    "tasks": "run_id trace_id agent_id kind state parent_run_id holder background started_at "
    "changed_at",
}
"""Ids that the gateway made, numbers, times, and what the policy or the staff wrote."""

SIGNED_FIELDS = {
    "*": "position at agent_id run_id trace_id request_id parent_request_id operation erased",
    "call": "verdict reason revision action owner rules grants askers new_labels cost approval_id "
    "shadow observed cached external parts_left_out",
    "outcome": "status latency_ms reason retries approval_id labels refunded untrusted cached_from "
    "result_masked redacted_kinds result_bytes payload_digest",
    "repeat": "",
    "run": "labels ancestors askers standing continues",
    "request": "",
    "labels": "labels",
    "close": "by",
    "model": "tokens payload_digest",
    "message": "type sender recipient parent_id payload_digest",
    "approval": "id state action by approvers expires_at",
    "grant": "id by expires_at uses for_run",
    "revoke": "id by",
    "suspend": "scope target by",
    "resume": "scope target by",
    "key": "id action key_kind name issuer_id expires_at limits",
    "login": "action tool by",
    "sign_in": "name method key_id",
    "publication": "id action by state revision author commit base approvers approved_by restores "
    "origin baseline follows",
    "erasure": "id action by subject subject_digest runs",
    "removal": "cause erasure_id digests ends_run",
    "archive": "name sha256 by runs records last_at spans_digest",
    "rotation": "by fingerprint previous_fingerprint",
    "chain": "name",
}
"""The fields that are not `Erasable`. `without_content` replaces the names that can be a user's."""


def columns(*classes):
    return [
        (table, name) for each in classes for table, names in each.items() for name in names.split()
    ]
