"""A second evaluator, written straight from the policy reference: no index, cache or compiling.

It shares no code with the product. It takes rules as they are written, and normalised arguments.
"""

import re
import unicodedata

USER = object()
"""The key under which `decide` keeps the run's user beside its context."""


def matches(pattern, name):
    """Whether a glob matches a name, segment by segment."""

    def walk(wanted, segments):
        if not wanted:
            return not segments
        if wanted[0] == "**":
            return any(walk(wanted[1:], segments[i:]) for i in range(len(segments) + 1))
        one = ".*".join(map(re.escape, wanted[0].split("*")))
        return bool(segments and re.fullmatch(one, segments[0]) and walk(wanted[1:], segments[1:]))

    return walk(pattern.split("/"), name.split("/"))


def kind(value):
    return "number" if type(value) in (int, float) else type(value).__name__


def all_of(truths):
    truths = list(truths)
    return False if False in truths else None if None in truths else True


def identical(a, b):
    if kind(a) != kind(b):
        return False
    if isinstance(a, dict):
        return sorted(a) == sorted(b) and all(identical(a[key], b[key]) for key in a)
    if isinstance(a, list):
        return len(a) == len(b) and all(map(identical, a, b))
    return a == b


def as_integer(value):
    """A text that is an integer's plain spelling is that integer."""
    is_plain = isinstance(value, str) and value.lstrip("-").isdigit() and str(int(value)) == value
    return int(value) if is_plain else value


def is_among(value, options, *, in_context):
    def compare(option):
        a, b = value, option
        if in_context and {kind(a), kind(b)} == {"number", "str"}:
            a, b = as_integer(a), as_integer(b)
        return a == b if kind(a) == kind(b) else None

    if any(map(compare, options)):
        return True
    ids = [int(o) if kind(o) == "str" and o.isdigit() else o for o in options if kind(o) != "bool"]
    if kind(value) == "str" and value.isdigit() and int(value) in ids:
        return None
    if any(kind(option) == kind(value) for option in options):
        return False
    others = [compare(option) for option in options if kind(option) in ("number", "str")]
    return False if others and None not in others else None


def clause(key, wanted, value, whole, context, in_context):
    if key == "not":
        truth = meets(wanted, value, whole, context, in_context)
        return None if truth is None else not truth
    if key == "max_items":
        return len(whole) <= wanted if isinstance(whole, list) else None
    if key == "user":
        field = context[USER].get(wanted)
        return is_among(value, field if isinstance(field, list) else [field], in_context=True)
    if key in ("in", "context"):
        options = wanted if key == "in" else [context.get(wanted)]
        return is_among(value, options, in_context=in_context or key == "context")
    if in_context and key in ("min", "max"):
        value = as_integer(value)
    if kind(value) != ("number" if key in ("min", "max") else "str"):
        return None
    return {
        "min": lambda: value >= wanted,
        "max": lambda: value <= wanted,
        "glob": lambda: matches(wanted, value),
        "regex": lambda: re.fullmatch(wanted, value) is not None,
        "max_length": lambda: len(value) <= wanted,
    }[key]()


def meets(condition, value, whole, context, in_context):
    keys = [key for key in condition if key != "if_absent"]
    return all_of(clause(key, condition[key], value, whole, context, in_context) for key in keys)


def applies(effect, conditions, values, context, in_context=False):
    for name, condition in conditions.items():
        value = values if name == "." else values.get(name)
        if value is None or value == []:
            truths = [condition.get("if_absent")]
        elif "equals" in condition:
            pair = [value, condition["equals"]]
            for ignored in condition.get("except", ()):
                pair = [{k: v for k, v in side.items() if k != ignored} for side in pair]
            truths = [identical(*pair)]
        else:
            elements = value if isinstance(value, list) else [value]
            truths = [meets(condition, e, value, context, in_context) for e in elements]
        if effect == "allow" and not all(truth is True for truth in truths):
            return False
        if effect != "allow" and all(truth is False for truth in truths):
            return False
    return True


def applies_to_user(effect, wanted, context):
    user, groups = context[USER], wanted.get("groups")
    if groups and not user and effect == "allow":
        return False
    if groups and user:
        if "in" in groups and not any(group in user["groups"] for group in groups["in"]):
            return False
        if any(group in user["groups"] for group in groups.get("not", ())):
            return False
    fields = {name: condition for name, condition in wanted.items() if name != "groups"}
    return applies(effect, fields, user, context, True)


def failed_context(rule, arguments, context):
    """The arguments that fail a comparison with the context or the user."""
    failed = set()
    for name, condition in rule.get("constraints", {}).items():
        part = {
            key: wanted
            for key, wanted in condition.items()
            if re.search("context|user", f"{key}{wanted}")
        }
        absence = {"if_absent": condition.get("if_absent")}
        if part and not applies("allow", {name: part | absence}, arguments, context):
            failed.add(name)
    return failed


def selects(rule, action, resource):
    if rule.get("action", action) != action:
        return False
    if "resource" not in rule:
        return True
    wanted_type, _, pattern = rule["resource"].partition(":")
    type_, _, name = resource.partition(":")
    if wanted_type != type_:
        return False
    if pattern in ("", "**"):
        return True
    if rule["effect"] == "allow":
        return bool(name) and matches(pattern, name)
    if type_ == "path" and not pattern.endswith("*"):
        pattern += "/**"
    loose = [unicodedata.normalize("NFKC", text).casefold() for text in (pattern, name)]
    return not name or matches(*loose)


def decide(rules, owner_rules, operation, action, resources, arguments, context, user=None):
    """The verdict on a call, and its reason."""
    context = {**context, USER: user or {}}
    mine = [r for r in rules if re.fullmatch(r["operation"].replace("*", ".*"), operation)]

    def on_run(rule):
        effect, when = rule["effect"], rule.get("when", {})
        on_context = applies(effect, when.get("context", {}), context, context, True)
        return on_context and applies_to_user(effect, when.get("user", {}), context)

    def holds(rule):
        return on_run(rule) and applies(
            rule["effect"], rule.get("constraints", {}), arguments, context
        )

    found = set()
    for resource in resources:

        def some(among, effect, test=holds, resource=resource):
            return any(
                r["effect"] == effect and selects(r, action, resource) and test(r) for r in among
            )

        def opens(ask, resource=resource):
            failures = [
                failed_context(rule, arguments, context)
                for rule in mine
                if rule["effect"] == "allow" and selects(rule, action, resource) and on_run(rule)
            ]
            named = ask.get("constraints", {}).keys()
            return holds(ask) and (not failures or any(failed <= named for failed in failures))

        def asks_otherwise(rule):
            failed = failed_context(rule, arguments, context)
            return "otherwise" in rule and on_run(rule) and not failed

        if some(mine + owner_rules, "deny"):
            found.add("denied_by_rule")
        elif some(mine, "ask", opens):
            found.add("needs_approval")
        elif some(mine, "allow"):
            found.add("needs_approval" if some(owner_rules, "ask") else "allowed")
        elif some(mine, "allow", asks_otherwise):
            found.add("needs_approval")
        else:
            found.add("no_matching_allow")
    strictest = {
        "denied_by_rule": "deny",
        "no_matching_allow": "deny",
        "needs_approval": "ask",
        "allowed": "allow",
    }
    return next((verdict, reason) for reason, verdict in strictest.items() if reason in found)


def under_limits(limits, calls):
    """The verdicts on allowed calls within one period, if nobody answers those that are held."""
    ran, verdicts = [], []
    for call in calls:
        exceeded = set()
        for limit in limits:
            per, summed = (limit.get(key, "").removeprefix("args.") for key in ("per", "sum"))
            counted = [each for each in (*ran, call) if not per or each[per] == call[per]]
            allowed = int((limit.get("rate") or limit["budget"]).split("/")[0])
            if sum(each[summed] if summed else 1 for each in counted) > allowed:
                exceeded.add(limit.get("on_exceeded", "deny"))
        verdicts.append("deny" if "deny" in exceeded else "ask" if exceeded else "allow")
        ran += [] if exceeded else [call]
    return verdicts
