// npm's oidc-provider on a free loopback port, which it prints. It ends with its standard input.
// A test changes `setup` with POST /setup. The argument is the folder that holds node_modules.
import { generateKeyPairSync } from "node:crypto";
import { once } from "node:events";
import { createServer } from "node:http";
import { json, text } from "node:stream/consumers";

const { default: Provider, errors } = await import(`${process.argv[2]}/node_modules/oidc-provider/lib/index.js`);
const server = createServer().listen(0, "127.0.0.1");
await once(server, "listening");
const issuer = `http://127.0.0.1:${server.address().port}`;
const setup = { accounts: {}, seconds: 3600, down: false };
const { privateKey } = generateKeyPairSync("rsa", { modulusLength: 2048 });
const key = { ...privateKey.export({ format: "jwk" }), kid: "only" };
const enabled = { enabled: true };

const provider = new Provider(issuer, {
  jwks: { keys: [key] },
  cookies: { keys: ["for tests"] },
  scopes: ["openid", "offline_access", "api"],
  claims: { email: ["email", "email_verified"], profile: ["name", "preferred_username"], groups: ["groups"] },
  findAccount: (_, sub) => ({ accountId: sub, claims: () => ({ ...setup.accounts[sub], sub }) }),
  extraTokenClaims: (_, token) => setup.accounts[token.accountId],
  issueRefreshToken: (_, client) => client.grantTypeAllowed("refresh_token"),
  expiresWithSession: () => false,
  rotateRefreshToken: true,
  pkce: { required: () => true },
  clockTolerance: 0,
  renderError: (context, out) => { context.body = out; },
  ttl: {
    AccessToken: () => setup.seconds, IdToken: () => setup.seconds, ClientCredentials: () => setup.seconds,
    RefreshToken: 3600, Interaction: 3600, Session: 3600, Grant: 3600,
  },
  features: {
    devInteractions: { enabled: false },
    registration: enabled,
    clientCredentials: enabled,
    revocation: { ...enabled, allowedPolicy: () => true },
    introspection: { ...enabled, allowedPolicy: () => true },
    resourceIndicators: {
      ...enabled,
      useGrantedResource: () => true,
      getResourceServerInfo: (_, audience) => ({
        scope: "api", audience, accessTokenFormat: setup.opaque ? "opaque" : "jwt",
      }),
    },
  },
});

// Token exchange (RFC 8693), which the library leaves to its user. It takes opaque access tokens.
provider.registerGrantType("urn:ietf:params:oauth:grant-type:token-exchange", async (context) => {
  const { params, client } = context.oidc;
  const subject = await provider.AccessToken.find(params.subject_token);
  if (!subject) throw new errors.InvalidGrant();
  const aud = params.audience ?? params.resource;
  const token = new provider.AccessToken({ accountId: subject.accountId, client, scope: params.scope, aud });
  context.body = {
    access_token: await token.save(), token_type: "Bearer", expires_in: token.expiration,
    issued_token_type: params.requested_token_type,
  };
}, ["subject_token", "subject_token_type", "requested_token_type", "audience", "resource", "scope"]);

// One form both signs in and consents to all that the client asked for.
async function interact(request, response) {
  const { params } = await provider.interactionDetails(request, response);
  if (request.method === "GET") {
    response.setHeader("Content-Type", "text/html");
    return response.end('<form method="post"><input name="login"><button>Continue</button></form>');
  }
  const accountId = new URLSearchParams(await text(request)).get("login");
  if (!accountId) return provider.interactionFinished(request, response, { error: "access_denied" });
  const grant = new provider.Grant({ accountId, clientId: params.client_id });
  grant.addOIDCScope(params.scope ?? "");
  for (const resource of [params.resource ?? []].flat()) grant.addResourceScope(resource, "api");
  const result = { login: { accountId }, consent: { grantId: await grant.save() } };
  return provider.interactionFinished(request, response, result);
}

const serve = provider.callback();
server.on("request", async (request, response) => {
  if (request.url === "/setup") return response.end(JSON.stringify(Object.assign(setup, await json(request))));
  if (setup.down) return request.socket.destroy();
  if (!request.url.startsWith("/interaction/")) return serve(request, response);
  await interact(request, response).catch((error) => response.writeHead(400).end(String(error)));
});
console.log(JSON.stringify({ issuer, key }));
process.stdin.resume().on("end", () => process.exit());
