// A server on the TypeScript SDK. Its one tool adds a line to a file.
// Arguments: MODE PORT FILE. The mode `single` has one transport, and `sse` is HTTP+SSE.
const { appendFileSync } = require("node:fs");
const { randomUUID } = require("node:crypto");
const { createServer } = require("node:http");
const { McpServer } = require("@modelcontextprotocol/sdk/server/mcp.js");
const { SSEServerTransport } = require("@modelcontextprotocol/sdk/server/sse.js");
const sdk = require("@modelcontextprotocol/sdk/server/streamableHttp.js");

const [mode, port, file] = process.argv.slice(2);
let transport;

async function serve(next) {
  const server = new McpServer({ name: "notes", version: "1" });
  server.registerTool("add", {}, () => {
    appendFileSync(file, "added\n");
    return { content: [{ type: "text", text: "added" }] };
  });
  await server.connect((transport = next));
}

createServer(async (request, response) => {
  if (mode === "single") {
    if (!transport || !request.headers["mcp-session-id"]) {
      await serve(new sdk.StreamableHTTPServerTransport({ sessionIdGenerator: randomUUID }));
    }
    await transport.handleRequest(request, response);
  } else if (request.method === "GET") {
    await serve(new SSEServerTransport("/messages", response));
  } else if (transport && request.url.endsWith(transport.sessionId)) {
    await transport.handlePostMessage(request, response);
  } else {
    response.writeHead(404).end();
  }
}).listen(Number(port), "127.0.0.1");
