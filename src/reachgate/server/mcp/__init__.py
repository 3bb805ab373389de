"""The gateway as an MCP server, in every version of the protocol.

    server        handles requests, progress and changes to the lists
    elicitation   passes an upstream server's questions to the user, within one call
    local         the backend that sends each call through the gateway's pipeline
    remote        the backend that forwards each call to a gateway's server
    convert       turns operations and outcomes into MCP definitions and results
    stdio         runs the server on standard input and output

Nothing here imports FastAPI. `http/routes/mcp.py` runs the same server at /mcp.
"""
