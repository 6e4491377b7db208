// A day with the real filesystem server behind the proxy, under the shipped policy.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import fs from "node:fs";
import { Client, server, stdio, until } from "./sdk.mjs";

const root = fs.realpathSync(".");
const ailens = (...args) => execFileSync("ailens", args, { encoding: "utf8" });
const pending = () => ailens("pending", "--json").split("\n").filter(Boolean).map(JSON.parse);
const approve = ({ id, digest }) => ailens("approve", id, "--digest", digest);

fs.cpSync(process.argv[2], "policy", { recursive: true });
fs.writeFileSync("policy/data.yaml", fs.readFileSync("policy/data.yaml", "utf8").replace("/home/me", root));
fs.mkdirSync("project");
fs.mkdirSync("notes");
fs.writeFileSync("notes/a.txt", "milk");
fs.symlinkSync(`${root}/notes`, "project/link");

async function connect(wait) {
	const client = new Client({ name: "test", version: "1" });
	const notify = 'echo "$AILENS_TOOL $AILENS_REQUEST" | tee -a notified';
	const proxy = ["ailens", "mcp", "--policy", "policy", "--wait", wait, "--notify", notify];
	await client.connect(stdio([...proxy, "--", ...server("server-filesystem"), root]));
	client.says = async (name, args, options) => {
		const result = await client.callTool({ name, arguments: args }, undefined, options);
		return (result.isError ? "error: " : "") + result.content[0].text;
	};
	return client;
}

let client = await connect("0");
fs.writeFileSync("tools.json", JSON.stringify(await client.listTools()));
ailens("policy", "check", "policy", "--tools", "tools.json");
assert.equal(await client.says("read_text_file", { path: `${root}/notes/a.txt` }), "milk");
assert.match(await client.says("write_file", { path: `${root}/project/a.txt`, content: "" }), /^Success/);

for (const path of [`${process.env.AILENS_HOME}/lens.db`, "policy/policy.rego", `${root}/project/.env`]) {
	assert.match(await client.says("read_text_file", { path }), /^error: .*policy-denied/);
}
for (const path of [`${root}/project/../notes/b.txt`, `${root}/project/link/b.txt`]) {
	assert.match(await client.says("write_file", { path, content: "eggs" }), /^error: .*pending/);
}
assert.ok(!fs.existsSync("notes/b.txt"));
assert.ok(!fs.existsSync(`${process.env.AILENS_HOME}/approver.key`));
const [dots, link] = pending();
assert.deepEqual(link.paths, [`${root}/notes/b.txt`]);
await until(() => fs.existsSync("notified") && fs.readFileSync("notified", "utf8").includes(`write_file ${link.id}`));

// Approvals outlive the proxy, but not a link that has moved.
await client.close();
approve(dots);
approve(link);
fs.rmSync("project/link");
fs.symlinkSync(root, "project/link");
client = await connect("1m");
assert.match(await client.says("ailens_continue", { request: link.id }), /^error: .*digest-mismatch/);
assert.match(await client.says("ailens_continue", { request: dots.id }), /^Success/);
assert.equal(fs.readFileSync("notes/b.txt", "utf8"), "eggs");
fs.rmSync("notes/b.txt");
assert.match(await client.says("ailens_continue", { request: dots.id }), /^Success/);
assert.ok(!fs.existsSync("notes/b.txt"), "it ran again");

// A write waits, leaves no file, and goes on when it is approved.
let beats = 0;
const waiting = client.says(
	"write_file",
	{ path: `${root}/notes/c.txt`, content: "tea" },
	{ onprogress: () => beats++ },
);
const request = await until(() => beats > 0 && pending()[0]);
assert.ok(!fs.existsSync("notes/c.txt"));
approve(request);
assert.match(await waiting, /^Success/);
assert.equal(fs.readFileSync("notes/c.txt", "utf8"), "tea");

fs.writeFileSync("policy/more.rego", 'package lens.act\ndeny contains "closed for the night"\n');
await until(async () => (await client.says("list_allowed_directories", {})).includes("closed for the night"));
await client.close();

fs.writeFileSync("trace.jsonl", ailens("trace", "export"));
const report = JSON.parse(ailens("trace", "verify", "trace.jsonl", "--keys", process.env.AILENS_HOME, "--json"));
assert.deepEqual([report.granted, report.unfinished], [2, 0]);
console.log("done");
