// A page's accessibility tree as text. Only the nodes of the lines that are asked for leave the page: sending a whole
// tree takes many times longer than building it.

import { resultOf, secrecyOf } from "./debugger.js";
import { confirm, toolError } from "./inpage.js";

/** @import { Debugging } from "./debugger.js" */
/** @import { World } from "./inpage.js" */
/**
 * @typedef {{value?: unknown}} AXValue
 * @typedef {{nodeId: string, ignored: boolean, role?: AXValue, name?: AXValue, value?: AXValue, childIds?: string[],
 *   backendDOMNodeId?: number, properties?: {name: string, value: AXValue}[]}} AXNode
 * @typedef {Map<string, AXNode>} Tree
 */

const LINES = 500;
const AT_ONCE = 32; // nodes whose children are asked for; more would mostly be past the last line
const STATES = ["checked", "disabled", "expanded", "pressed", "required", "selected"];

/** @param {unknown} value */
export function quote(value) {
	const text = String(value ?? "");
	return JSON.stringify(text.length > 200 ? `${text.slice(0, 200)}…` : text);
}

/** @param {Debugging} d @param {string} method @param {Record<string, unknown>} params */
export const nodesOf = async (d, method, params) =>
	/** @type {{nodes: AXNode[]}} */ (await d.send(`Accessibility.${method}`, params)).nodes;

/** @param {AXNode} node */
function lineOf({ backendDOMNodeId, role, name, value, properties = [] }) {
	const states = properties.filter((p) => STATES.includes(p.name) && `${p.value.value}` !== "false");
	const words = [role?.value, name?.value && quote(name.value), value?.value && `= ${quote(value.value)}`];
	return `[${backendDOMNodeId}] ${[...words, ...states.map((p) => p.name)].filter(Boolean).join(" ")}`;
}

/**
 * Lists as much of a tree as is there, and says which nodes' children are not.
 * @param {Tree} tree @param {string[]} path from the root to the first node to list @param {number} most lines
 */
function list(tree, path, most) {
	/** @type {{lines: string[], seen: Tree, lacking: string[], next?: number}} */
	const found = { lines: [], seen: new Map(), lacking: [] };
	const stack = [{ id: path[0], depth: 0, said: "" }];
	for (let next = stack.pop(); next; next = stack.pop()) {
		const node = tree.get(next.id);
		if (!node) continue;
		if (found.lines.length >= most && node.backendDOMNodeId) return { ...found, next: node.backendDOMNodeId };
		found.seen.set(node.nodeId, node);
		const [role, name] = [String(node.role?.value), String(node.name?.value ?? "")];
		const indent = " ".repeat(Math.min(next.depth, 16));
		if (role === "StaticText") {
			if (name.trim() && name !== next.said) found.lines.push(indent + quote(name));
			continue;
		}
		const onward = path.includes(node.nodeId) && path[path.indexOf(node.nodeId) + 1];
		const shown = !node.ignored && node.backendDOMNodeId && (name || !/^(generic|none|LineBreak)$/.test(role));
		if (shown && !onward) found.lines.push(indent + lineOf(node));
		const children = (node.childIds ?? []).slice(onward ? Math.max(node.childIds?.indexOf(onward) ?? 0, 0) : 0);
		if (children.some((id) => !tree.has(id))) found.lacking.push(node.nodeId);
		const { depth, said } = shown ? { depth: next.depth + 1, said: String(node.value?.value ?? name) } : next;
		for (const id of children.reverse()) stack.push({ id, depth, said });
	}
	return found;
}

/** Runs in the page. Returns what its secret fields hold, as a name that is made from one would have it. */
function secretValues() {
	/** @type {string[]} */
	const values = [];
	/** @type {(Document|ShadowRoot)[]} */
	const roots = [document];
	for (const root of roots) {
		for (const node of root.querySelectorAll("*")) {
			const custom = node instanceof HTMLElement && `${node.localName}`.includes("-");
			const inside = custom ? chrome.dom.openOrClosedShadowRoot(node) : node.shadowRoot;
			if (inside instanceof ShadowRoot) roots.push(inside);
			if (node instanceof HTMLInputElement && node.value && /** @type {World} */ (globalThis).ailensSecret(node)) {
				values.push(node.value, "•".repeat(node.value.length));
			}
		}
	}
	return values;
}

/**
 * Takes the password fields out of a tree. A cell around one, or whatever it labels, has its value for a name, and the
 * field may be on another page of the snapshot.
 * @param {Debugging} d @param {Tree} tree
 */
async function removeSecrets(d, tree) {
	/** @param {AXNode} node @param {string} property */
	const has = (node, property) => node.properties?.some(({ name }) => name === property);
	/** @param {AXNode} node */
	const isField = (node) => has(node, "settable") || /^(text|combo)box$/.test(`${node.role?.value}`);
	/** @param {unknown} text */
	const bare = (text) => String(text ?? "").replace(/\s/g, "");

	const search = { expression: `(${secretValues})()`, uniqueContextId: d.ours.uniqueId, returnByValue: true };
	const values = /** @type {unknown[]} */ (resultOf(await d.send("Runtime.evaluate", search)));
	/** @param {AXNode} field */
	const hide = async (field) => {
		const secrecy = await secrecyOf(d, field.backendDOMNodeId);
		if (secrecy) values.push(field.value?.value);
		if (secrecy === "password") tree.delete(field.nodeId);
		else if (secrecy) tree.set(field.nodeId, { ...field, value: undefined, childIds: [] });
	};
	await Promise.all([...tree.values()].filter(isField).map(hide));

	const secrets = [...new Set(values.map(bare))].filter(Boolean);
	/** @param {AXNode} node */
	const unname = async (node) => {
		const name = node.role?.value === "StaticText" ? "" : bare(node.name?.value);
		if (!secrets.some((secret) => name.includes(secret))) return;
		const below = () => nodesOf(d, "queryAXTree", { backendNodeId: node.backendDOMNodeId });
		const own = node.role?.value === "RootWebArea";
		if (!own && (has(node, "labelledby") || (await below()).some(isField))) node.name = undefined;
	};
	await Promise.all([...tree.values()].map(unname));
}

/** @param {Debugging} d @param {number} [from] the element to start at */
export async function snapshot(d, from) {
	await d.send("Accessibility.enable");
	const gone = () => Promise.reject(toolError(`The page has no element ${from}. Start again without "from".`));
	const start = from
		? (await nodesOf(d, "getAXNodeAndAncestors", { backendNodeId: from }).catch(gone)).reverse()
		: [/** @type {{node: AXNode}} */ (await d.send("Accessibility.getRootAXNode")).node];
	if (start[0]?.role?.value !== "RootWebArea") await gone();
	const path = start.map(({ nodeId }) => nodeId);
	const tree = new Map(start.map((node) => [node.nodeId, node]));
	const asked = new Set();
	/** @param {string} id */
	const load = async (id) => {
		asked.add(id);
		const children = await nodesOf(d, "getChildAXNodes", { id }).catch(() => []); // it has just been removed
		for (const child of children) tree.set(child.nodeId, child);
	};
	for (;;) {
		const { seen, lacking, next } = list(tree, path, LINES);
		const wanted = lacking.filter((id) => !asked.has(id)).slice(0, AT_ONCE);
		await Promise.all(wanted.map(load));
		if (wanted.length > 0) continue;
		await removeSecrets(d, seen);
		await confirm(d.at);
		const { lines } = list(seen, path, Infinity);
		return [...lines, ...(next ? [`There is more; ask again with from=${next}.`] : [])].join("\n");
	}
}
