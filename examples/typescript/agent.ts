// An agent that uses the gateway's tools over MCP, stops for an approval, and resumes later.
//   node agent.ts start "Refund 500 for order 7."
//   node agent.ts resume RUN_ID
import { readFile, writeFile } from "node:fs/promises";
import { Client, StreamableHTTPClientTransport } from "@modelcontextprotocol/client";

type ToolCall = { id: string; function: { name: string; arguments: string } };
type Message = {
  role: "user" | "assistant" | "tool";
  content: string | null;
  reasoning_content?: string;
  tool_calls?: ToolCall[];
  tool_call_id?: string;
};
type Completion = { choices: [{ message: Message }]; usage?: { total_tokens: number } };
type Outcome = { status?: string; approval_id?: string; message?: string; result?: unknown };
/** All that a paused conversation needs. `held` has an approval's id for each held call's id. */
type Conversation = { messages: Message[]; held: Record<string, string> };

function setting(name: string): string {
  const value = process.env[name];
  if (!value) throw new Error(`Set ${name}.`);
  return value;
}

const gateway = setting("REACHGATE_URL");

/** Send a request. A call's outcome is returned whatever its HTTP status, and an error is thrown. */
async function send<T>(url: string, key: string, body?: object): Promise<T> {
  const response = await fetch(url, {
    headers: { Authorization: `Bearer ${key}`, "Content-Type": "application/json" },
    ...(body && { method: "POST", body: JSON.stringify(body) }),
  });
  const text = await response.text();
  const answer = response.headers.get("Content-Type")?.includes("json") ? JSON.parse(text) : {};
  if (!response.ok && !answer.request_id) throw new Error(`${url}: ${response.status} ${text}`);
  return answer;
}

/** Open a run, or get another key for one. Only this and `isClosed` use the host's key. */
function openRun(fields: { request: string } | { run_id: string }) {
  const [url, key] = [`${gateway}/api/v1/runs`, setting("REACHGATE_KEY")];
  return send<{ run_id: string; key: string }>(url, key, { agent: "clerk", ...fields });
}

/** Whether a run is closed. Its requests are then withdrawn, and it gets no more keys. */
async function isClosed(runId: string): Promise<boolean> {
  const [url, key] = [`${gateway}/api/v1/runs/${runId}`, setting("REACHGATE_KEY")];
  return Boolean((await send<{ closed_by: string | null }>(url, key)).closed_by);
}

/** Get the model's next turn, and keep it for replay. */
async function askModel(runKey: string, messages: Message[]): Promise<Message> {
  const tools = await send(`${gateway}/api/v1/tools?format=openai`, runKey);
  const request = { model: setting("MODEL"), messages, tools };
  const url = `${setting("MODEL_URL")}/chat/completions`;
  const { choices, usage } = await send<Completion>(url, process.env.MODEL_KEY ?? "none", request);
  const { message } = choices[0];
  const model = {
    text: message.content,
    reasoning: message.reasoning_content,
    calls: message.tool_calls?.map((call) => call.function), // So that `secret` ones are masked.
  };
  const event = { model, tokens: usage?.total_tokens };
  await send(`${gateway}/api/v1/runs/current/events`, runKey, event);
  return message;
}

/** Make one call. Its reply joins the messages, unless it is held. */
async function callTool(mcp: Client, call: ToolCall, { messages, held }: Conversation) {
  let content: string;
  try {
    const { name, arguments: text } = call.function;
    const result = await mcp.callTool({ name, arguments: JSON.parse(text || "{}") });
    const outcome = result._meta?.["reachgate/outcome"] as Outcome | undefined;
    if (outcome?.status === "pending" && outcome.approval_id) {
      held[call.id] = outcome.approval_id;
      return;
    }
    content = result.content.map((part) => (part.type === "text" ? part.text : "")).join("\n");
  } catch (error) {
    content = String(error); // Such as garbled arguments, or a tool that does not exist.
  }
  messages.push({ role: "tool", tool_call_id: call.id, content });
}

/** Run each held call that has its answer. The gateway runs it once, however often this is sent. */
async function runAnswered(runKey: string, { messages, held }: Conversation) {
  for (const [callId, approvalId] of Object.entries(held)) {
    const url = `${gateway}/api/v1/approvals/${approvalId}/call`;
    const { status, approval_id, message, result } = await send<Outcome>(url, runKey, {});
    if (status === "pending") {
      held[callId] = approval_id ?? approvalId;
      continue;
    }
    const content = JSON.stringify({ status, message, result });
    messages.push({ role: "tool", tool_call_id: callId, content });
    delete held[callId];
  }
}

/** Go on until the model answers the user, or a call is held. Returns what to tell the user. */
async function converse(runKey: string, conversation: Conversation): Promise<string> {
  const mcp = new Client({ name: "clerk", version: "1.0.0" });
  const requestInit = { headers: { Authorization: `Bearer ${runKey}` } };
  await mcp.connect(new StreamableHTTPClientTransport(new URL(`${gateway}/mcp`), { requestInit }));
  try {
    await runAnswered(runKey, conversation);
    for (let turn = 0; turn < 20; turn++) {
      const held = Object.values(conversation.held);
      if (held.length) return `Waiting for ${held.join(", ")}`;
      const message = await askModel(runKey, conversation.messages);
      conversation.messages.push(message);
      if (!message.tool_calls?.length) return message.content ?? "";
      for (const call of message.tool_calls) await callTool(mcp, call, conversation);
    }
    throw new Error("The model did not finish in 20 turns.");
  } finally {
    await mcp.close();
  }
}

const [command, text] = process.argv.slice(2);
if (!text || (command !== "start" && command !== "resume")) {
  throw new Error("Usage: node agent.ts start TEXT, or node agent.ts resume RUN_ID");
}
const conversation: Conversation =
  command === "start"
    ? { messages: [{ role: "user", content: text }], held: {} }
    : JSON.parse(await readFile(`${text}.json`, "utf8"));
const last = conversation.messages.at(-1);
if (last?.role === "assistant" && !last.tool_calls?.length) {
  console.log(`${text}: ${last.content ?? ""}`); // It has finished already.
} else if (command === "resume" && (await isClosed(text))) {
  console.log(`${text}: The run is closed.`);
} else {
  const run = await openRun(command === "start" ? { request: text } : { run_id: text });
  try {
    console.log(`${run.run_id}: ${await converse(run.key, conversation)}`);
  } finally {
    await writeFile(`${run.run_id}.json`, JSON.stringify(conversation));
  }
}
