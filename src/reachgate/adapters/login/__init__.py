"""OAuth logins to a tool's server, shared or for each user. `http` and `mcp` tools use them.

    declarations   what users write
    storage        what the gateway must keep for a login
    accounts       a tool's login, and each account in it: its tokens, and how a person connects
    provider       the SDK's settings and steps for a declared login

The MCP SDK does the protocol, and its locks make one gateway refresh a token for all. It takes a
second to import, so nothing imports `accounts` or `provider` until a tool with a login starts.
"""
