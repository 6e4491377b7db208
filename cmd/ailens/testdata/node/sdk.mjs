// The TypeScript SDK's client, from the folder that the test names.
import { createRequire } from "node:module";
import { join } from "node:path";

const modules = process.env.AILENS_NODE_MODULES;
const require = createRequire(join(modules, "index.js"));

export const { Client } = require("@modelcontextprotocol/sdk/client/index.js");
export const types = require("@modelcontextprotocol/sdk/types.js");
const { StdioClientTransport } = require("@modelcontextprotocol/sdk/client/stdio.js");

export const server = (name) => ["node", join(modules, "@modelcontextprotocol", name, "dist", "index.js")];

export const stdio = ([command, ...args]) => new StdioClientTransport({ command, args, env: process.env });

export async function until(condition) {
	for (;;) {
		const value = await condition();
		if (value) return value;
		await new Promise((resolve) => setTimeout(resolve, 20));
	}
}
