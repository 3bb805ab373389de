"""A short way to declare HTTP operations in tests."""


def operation(path="/", method="GET", /, takes=(), optional=(), **keys):
    """An operation's declaration. `takes` and `optional` map each argument to its type."""
    types = dict(takes) | dict(optional)
    parameters = {
        "type": "object",
        "properties": {name: {"type": kind} for name, kind in types.items()},
        "required": list(takes),
    }
    action = "read" if method == "GET" else "write"
    return {"action": action, "method": method, "path": path, "parameters": parameters, **keys}


GET = operation("/things")
POST = operation("/things", "POST")
