// node client.mjs PACKAGES PACKAGE MODE SETTINGS: uses every tool through an official client.
import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { createRequire } from "node:module";
import { setTimeout as sleep } from "node:timers/promises";

const [packages, name, mode, settings] = process.argv.slice(2);
const { command, args, url, token, log, picture } = JSON.parse(settings);
const require = createRequire(`${packages}/`);
const modules = {
  client: ["client", "client/stdio"],
  sdk: ["sdk/client/index.js", "sdk/client/stdio.js", "sdk/client/streamableHttp.js"],
}[name].map((path) => require(`@modelcontextprotocol/${path}`));
const { Client, StdioClientTransport, StreamableHTTPClientTransport } = Object.assign({}, ...modules);

const client = new Client({ name: "node", version: "1" }, { versionNegotiation: { mode } });
const requestInit = { headers: { Authorization: `Bearer ${token}` } };
await client.connect(
  url
    ? new StreamableHTTPClientTransport(new URL(url), { requestInit })
    : new StdioClientTransport({ command, args, env: process.env }),
);
const call = (tool, given, options) =>
  client.callTool({ name: tool, arguments: given }, ...(name === "sdk" ? [undefined] : []), options);

assert.equal((await client.listTools()).tools.length, 13);
const { session } = (await call("run_code", { code: "x = 6", session: "new" })).structuredContent;
const run = (code, options) => call("run_code", { code, session }, options);
assert.equal((await run("print(x * 7)")).structuredContent.stdout, "42\n");
assert.equal((await run("x = 0; 1 / x")).isError, true);
await call("undo", { session });
assert.equal((await run("x")).content[0].text, "6");
await call("write_file", { session, path: "a.png", content: picture, base64: true });
assert.equal((await call("read_file", { session, path: "a.png" })).content[1].data, picture);

const stop = new AbortController();
const slow = run("import time; time.sleep(25)", { signal: stop.signal });
await sleep(1000);
stop.abort();
await assert.rejects(slow);
while (!/"status":"(cancelled|timeout)"/.test(readFileSync(log, "utf8"))) await sleep(50);
assert.equal((await call("reset", { session, close: true })).isError, false);
console.log(client.getNegotiatedProtocolVersion?.() ?? "not told");
await client.close();
