// Uses every feature of server-everything directly, then through the proxy over
// both transports, and compares the answers.
import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import fs from "node:fs";
import net from "node:net";
import { Client, server, stdio, types, until } from "./sdk.mjs";

const calls = {
	echo: { message: "<é\u2028>" },
	"get-annotated-message": { messageType: "error", includeImage: true },
	"get-env": {},
	"get-resource-links": { count: 4 },
	"get-resource-reference": { resourceType: "Blob", resourceId: 2 },
	"get-roots-list": {},
	"get-structured-content": { location: "Chicago" },
	"get-sum": { a: 0.1, b: 1e21 },
	"get-tiny-image": {},
	"gzip-file-as-resource": { data: "data:text/plain,hello", outputType: "resource" },
	"simulate-research-query": { topic: "gates", ambiguous: true },
	"toggle-simulated-logging": {},
	"toggle-subscriber-updates": {},
	"trigger-elicitation-request": {},
	"trigger-elicitation-request-async": {},
	"trigger-long-running-operation": { duration: 0.3, steps: 3 },
	"trigger-sampling-request": { prompt: "hi" },
	"trigger-sampling-request-async": { prompt: "hi" },
	"trigger-url-elicitation": { url: "https://example.invalid/", errorPath: true, elicitationId: "e" },
};

async function survey(command) {
	const tasks = { requests: { sampling: { createMessage: {} }, elicitation: { create: {} } } };
	const capabilities = { roots: { listChanged: true }, sampling: {}, elicitation: { form: {}, url: {} }, tasks };
	const client = new Client({ name: "test", version: "1" }, { capabilities });
	const seen = { asked: [], progress: [] };
	const heard = new Set();
	// A request that asks for a task gets one that is already done.
	const results = new Map();
	const task = (taskId) => ({ taskId, status: "completed", ttl: null, createdAt: "", lastUpdatedAt: "" });
	const answer = (schema, result) =>
		client.setRequestHandler(schema, ({ method, params }) => {
			seen.asked.push([method, params?.messages ?? params?.message]);
			results.set(method, result);
			return params?.task ? { task: task(method) } : result;
		});
	answer(types.CreateMessageRequestSchema, {
		role: "assistant",
		model: "scripted",
		content: { type: "text", text: "ok" },
	});
	answer(types.ElicitRequestSchema, { action: "accept", content: { name: "Ada", interpretation: "a" } });
	client.setRequestHandler(types.ListRootsRequestSchema, () => ({ roots: [{ uri: "file:///work", name: "work" }] }));
	client.setRequestHandler(types.GetTaskRequestSchema, ({ params }) => task(params.taskId));
	client.setRequestHandler(types.GetTaskPayloadRequestSchema, ({ params }) => results.get(params.taskId));
	client.fallbackNotificationHandler = async ({ method }) => heard.add(method);
	await client.connect(stdio(command));

	seen.server = [client.getServerVersion(), client.getServerCapabilities(), client.getInstructions()];
	seen.basics = [await client.ping(), await client.setLoggingLevel("debug")];
	seen.tools = await until(async () => {
		const { tools } = await client.listTools();
		return (
			tools.some(({ name }) => name === "get-roots-list") && tools.filter(({ name }) => name !== "ailens_continue")
		);
	});
	assert.deepEqual(seen.tools.map(({ name }) => name).sort(), Object.keys(calls));

	seen.resources = [await client.listResources(), await client.listResourceTemplates()];
	for (const { uri } of seen.resources[0].resources) seen[uri] = await client.readResource({ uri });
	const uri = "demo://resource/dynamic/text/1";
	seen.subscribed = [await client.readResource({ uri }), await client.subscribeResource({ uri })];
	seen.prompts = await client.listPrompts();
	const args = { city: "Oslo", department: "Sales", name: "Eve", resourceType: "Text", resourceId: "1" };
	for (const { name } of seen.prompts.prompts) seen[name] = await client.getPrompt({ name, arguments: args });
	const ref = { type: "ref/prompt", name: "completable-prompt" };
	seen.completion = await client.complete({ ref, argument: { name: "department", value: "S" } });
	seen.missing = await client.readResource({ uri: "demo://nothing" }).catch((error) => error.message);

	for (const [name, args] of Object.entries(calls)) {
		const onprogress = name.includes("long-running") ? ({ progress }) => seen.progress.push(progress) : undefined;
		const params = { name, arguments: args, _meta: { note: 1 } };
		for await (const message of client.experimental.tasks.callToolStream(params, undefined, { onprogress })) {
			seen[name] = message.result ?? [message.error?.message, message.error?.data];
		}
	}
	seen["get-env"] = JSON.parse(seen["get-env"].content[0].text).AILENS_NODE_MODULES;
	seen.progress = seen.progress.slice(0, 2); // this client drops one that arrives with the result
	seen.tasks = (await client.experimental.tasks.listTasks()).tasks.map(({ status }) => status);
	const slow = { name: "trigger-long-running-operation", arguments: { duration: 1 } };
	await assert.rejects(client.callTool(slow, undefined, { signal: AbortSignal.timeout(100) }));
	await until(() => heard.has("notifications/message") && heard.has("notifications/resources/updated"));
	await client.close();

	// Times and ids differ from one run to the next, also inside base64.
	return JSON.parse(
		JSON.stringify(seen)
			.replace(/"blob":"UmVzb3Vy[^"]*"/g, '"blob":"a dated text"')
			.replace(/\d+:\d+:\d+.[AP]M|[0-9a-f-]{32,36}|for session [\w-]+/g, "*"),
	);
}

const port = await new Promise((resolve) => {
	const probe = net.createServer().listen(0, "127.0.0.1", () => {
		const { port } = probe.address();
		probe.close(() => resolve(port));
	});
});
const [node, script] = server("server-everything");
const web = spawn(node, [script, "streamableHttp"], {
	env: { ...process.env, PORT: port },
	stdio: ["ignore", "ignore", "pipe"],
});
process.on("exit", () => web.kill());
await new Promise((resolve) => web.stderr.on("data", (text) => String(text).includes("listening") && resolve()));

fs.writeFileSync("all.rego", "package lens.act\nallow := true\n");
const proxy = ["ailens", "mcp", "--policy", "all.rego"];
const [direct, overStdio, overHTTP] = await Promise.all([
	survey([node, script]),
	survey([...proxy, "--", node, script]),
	survey([...proxy, "--url", `http://127.0.0.1:${port}/mcp`]),
]);
assert.deepEqual(overStdio, direct);
assert.deepEqual(overHTTP, direct);
assert.ok(direct.asked.length >= 5 && direct.progress.length === 2 && direct["simulate-research-query"].content);
console.log("done");
process.exit();
