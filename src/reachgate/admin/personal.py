"""A personal project, whose one person sits at the agents' clients and answers held calls there.

A client's prompt proves only that someone was at the keyboard. So it answers only a request that
waits for the project's own person and nobody else, even if that person is an admin.
"""

import dataclasses

from reachgate.admin.actor import Actor
from reachgate.admin.governance import Governance
from reachgate.base.enums import Verdict
from reachgate.base.text import N_
from reachgate.gateway.personal import redact_in_run
from reachgate.gateway.runs import caller_of, enter
from reachgate.gateway.transport import Caller
from reachgate.policy.approvals import Approval, ApprovalState, Transition
from reachgate.policy.people import RUN_USER
from reachgate.store import calls
from reachgate.store.engine.transaction import Transaction
from reachgate.store.tables import approvals, runs


class OwnApprovals:
    """The requests of the person whom `settings.personal` names, or else of `person`."""

    def __init__(self, actor: Actor, person: str | None = None) -> None:
        self._actor, self._governance = actor, Governance(actor)
        self.person = actor.policy.settings.personal or person

    def is_own(self, approval: Approval) -> bool:
        """Whether a request waits for this person alone."""
        groups = [list(group) for group in approval.approvers]
        name = RUN_USER if approval.user and approval.user.id == self.person else self.person
        return approval.state is ApprovalState.PENDING and groups == [[name]]

    def find(self, approval_id: str | None) -> Approval | None:
        """The request with this id, if it waits for this person alone."""
        approval = self._governance.approval(approval_id) if approval_id and self.person else None
        return approval if approval and self.is_own(approval) else None

    def reason(self, approval: Approval) -> str:
        """Why a call is held: the hints of the rules that ask, and then the decision's words."""
        with self._actor.store.read() as tx:
            ids = calls.get(tx, approval.request_id).decided.rules
            why = approvals.get(tx, approval.id).why  # As stored: a client may show it to a model.
        asks = (r for r in self._actor.policy.rules if r.effect is Verdict.ASK or r.otherwise)
        hints = dict.fromkeys(rule.hint for rule in asks if rule.hint and rule.id in ids)
        return " ".join([*hints, why])

    def agree(self, approval_id: str | None, where: str, *, always: bool = False) -> bool:
        """Approve a request, and return whether it was this person's to approve."""
        if approval := self.find(approval_id):
            reason = N_("Agreed in %(where)s.") % {"where": where}
            self._governance.approve(approval.id, by=self.person, reason=reason, always=always)
        return approval is not None

    def decline(self, approval_id: str, where: str) -> None:
        """Record that the person declined this call. A retry asks them again."""

        def decline(tx: Transaction) -> None:
            approval = approvals.get(tx, approval_id, lock=True)
            if self.is_own(approval):
                ended = dataclasses.replace(approval, expires_at=tx.now)
                reason = N_("Declined or cancelled in %(where)s.") % {"where": where}
                approvals.move(tx, ended, Transition.REJECT, by=self.person, reason=reason)

        self._actor.store.write(decline)

    def make_room(self, newest: Approval) -> None:
        """Withdraw this person's oldest request if the next one would be over a limit."""
        limits = self._actor.policy.settings.approvals
        with self._actor.store.read() as tx:
            in_run, in_all = approvals.count_pending(tx, newest.agent_id, newest.trace_id)
        is_run_full = in_run >= limits.max_pending_per_run
        if not is_run_full and in_all < limits.max_pending_per_agent:
            return
        older = [
            each.id
            for each in self._governance.approvals()
            if self.is_own(each) and each.id != newest.id and each.agent_id == newest.agent_id
            if each.trace_id == newest.trace_id or not is_run_full
        ]

        def withdraw(tx: Transaction) -> None:
            if self.is_own(oldest := approvals.get(tx, older[-1], lock=True)):
                reason = N_(
                    "Nobody answered it, and it was removed to make room for newer requests."
                )
                approvals.move(tx, oldest, Transition.WITHDRAW, reason=reason)

        if older:
            self._actor.store.write(withdraw)

    def use_up(self, approval_id: str) -> None:
        """Make sure that the approval of a call that has run cannot admit another."""

        def use_up(tx: Transaction) -> None:
            approval = approvals.get(tx, approval_id, lock=True)
            if approval.state is ApprovalState.APPROVED:
                approvals.move(tx, approval, Transition.USE)

        self._actor.store.write(use_up)


def join_run(actor: Actor, agent_id: str, run_id: str) -> Caller | None:
    """The caller with which an agent takes part in a conversation. None if its run is not stored.

    Another agent than the run's gets a run of its own, with the same request and the labels so far.
    """
    actor.require_host_of(agent_id)
    mask = actor.deployment.secrets.credential_mask
    policy = actor.policy

    def join(tx: Transaction) -> Caller | None:
        if (chat := runs.find(tx, run_id)) is None:
            return None
        if chat.agent_id == agent_id:
            return caller_of(chat)
        caller = Caller(agent_id, runs.joined_id(tx, agent_id, run_id))
        if (joined := enter(tx, caller, mask, policy)).erased:
            return caller
        for text in chat.original.request[len(joined.request) :]:
            shown = redact_in_run(tx, policy.redaction([agent_id]), joined.id, mask.text(text))
            runs.add_request(tx, enter(tx, caller, mask, policy), text, shown)
        runs.label(tx, enter(tx, caller, mask, policy), chat.labels)
        return caller

    return actor.store.write(join)
