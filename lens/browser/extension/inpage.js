// Functions that are run in a page's isolated world, which works only on a site that the person has granted. Each is
// sent as text, so it can use nothing outside itself.

import { fault } from "./port.js";

/**
 * @typedef {{tab: number, document: string, url: string, moves: number}} Place
 * @typedef {{name: string, description: string, schema?: object}} Offered
 * @typedef {"password"|"withheld"|""} Secrecy of a field: all of it is out of reach, or only its value
 * @typedef {typeof globalThis & {ailensSecret: (node: Element|null) => Secrecy, ailensAt: (at: Place) => boolean}} World
 *   once it has been located
 * @typedef {{name: string, description: string, inputSchema?: object, window?: Window}} PageTool
 * @typedef {Document & {modelContext?: {getTools?(): Promise<PageTool[]>,
 *   executeTool(tool: PageTool, args: object): Promise<string|null>}}} ToolDocument
 */

/** An error that leaves no doubt about what happened. @param {string} message */
export const toolError = (message) => fault("ToolError", message);

export const MOVED = "The tab has gone to another page. Nothing was done.";

/**
 * Runs a function in one document, and in no other that has taken its place. It fails by returning {failed}, or
 * {moved} if it needs the same address too and ailensAt denies that.
 * @template Arg, Result
 * @param {Place} at @param {(arg: Arg, at: Place) => Result} func @param {Arg} arg
 */
export async function inPage(at, func, arg) {
	const target = { tabId: at.tab, documentIds: [at.document] };
	const args = /** @type {[Arg, Place]} */ ([arg, { url: at.url, moves: at.moves }]);
	const [injection] = await chrome.scripting.executeScript({ target, func, args, injectImmediately: true });
	const result = /** @type {{value?: unknown, failed?: string, moved?: true}|null|undefined} */ (injection?.result);
	if (!result) throw new Error("The page did not answer.");
	if (result.failed || result.moved) throw toolError(result.failed ?? MOVED);
	return result.value;
}

/** Fails unless the tab is still at a place, and has been nowhere else. @param {Place} at */
export async function confirm(at) {
	const now = await locate(at).catch(() => undefined);
	if (now?.document !== at.document || now.url !== at.url || now.moves !== at.moves) throw toolError(MOVED);
}

/** @param {{tab: number}} where */
export async function locate({ tab }) {
	const [injection] = await chrome.scripting
		.executeScript({ target: { tabId: tab }, func: describeDocument, injectImmediately: true })
		.catch((error) => {
			throw fault("NoAccess", `AI Lens has no access to this page. ${error.message}`);
		});
	if (!injection?.result) throw fault("NoAccess", "The page did not answer.");
	const offered = JSON.parse(injection.result.offered);
	return { ...injection.result, offered, document: injection.documentId };
}

async function describeDocument() {
	/**
	 * A "show password" button makes a text field of one, so each is remembered. Of those shown before the first look,
	 * Chromium remembers: it checks no spelling in them, unless the page has its own say on spelling.
	 */
	const watchPasswords = () => {
		const known = new WeakSet();
		new MutationObserver((records) => {
			for (const { target, oldValue } of records) if (oldValue?.toLowerCase() === "password") known.add(target);
		}).observe(document, { subtree: true, attributeFilter: ["type"], attributeOldValue: true });
		return (/** @type {Element|null} */ node) => {
			if (!(node instanceof HTMLInputElement)) return "";
			const text = node.type === "text";
			const named = text && /passw|pwd/i.test(`${node.name} ${node.id}`);
			const was = text && !node.spellcheck && !node.closest("[spellcheck]") && node.getRootNode() === document;
			const masked = /disc|circle|square/.test(getComputedStyle(node).getPropertyValue("-webkit-text-security"));
			if (named || was || masked || node.matches('[type="password" i], [autocomplete*="password" i]')) known.add(node);
			if (known.has(node)) return "password";
			const said = [node.placeholder, node.ariaLabel, ...[...(node.labels ?? [])].map((label) => label.textContent)];
			const doubt = !node.spellcheck || node.hasAttribute("spellcheck") || /pass(w|phrase|code)/i.test(said.join());
			return (text && doubt) || /cc-(number|csc)|one-time-code/.test(node.autocomplete) ? "withheld" : "";
		};
	};
	/** Every document of the console's origin can read its secret, and approve with that. */
	const isConsole = () => {
		if (document.querySelector('link[href="views.css"] ~ script[src="console.js"]')) return true;
		try {
			return Object.keys(localStorage).some((key) => key.startsWith("ailens secret "));
		} catch {
			return false; // the page has no storage either
		}
	};
	const world = /** @type {{ailensMoves?: {count: number, url: string}, navigation?: EventTarget}} */ (globalThis);
	if (!world.ailensMoves) {
		const moves = { count: 0, url: location.href };
		world.ailensMoves = moves;
		addEventListener("pagehide", () => moves.count++, true);
		world.navigation?.addEventListener("currententrychange", () => {
			if (moves.url !== location.href) moves.count++;
			moves.url = location.href;
		});
		/** @type {World} */ (globalThis).ailensAt = (at) => at.url === location.href && at.moves === moves.count;
	}
	/** @type {World} */ (globalThis).ailensSecret ??= watchPasswords();
	const context = /** @type {ToolDocument} */ (document).modelContext;
	const tools = (await context?.getTools?.().catch(() => [])) ?? [];
	// A frame's tools are another document's.
	const own = tools.filter((tool) => tool.window === window);
	return {
		url: location.href,
		moves: world.ailensMoves.count,
		title: document.title,
		console: isConsole(),
		webMCP: !!context?.getTools,
		// As text, since the way back to the worker would drop a schema's nulls.
		offered: JSON.stringify(
			own.map(({ name, description, inputSchema }) => ({ name, description, schema: inputSchema })),
		),
	};
}

export function readPage() {
	/** @type {Record<string, string>} */
	const metadata = {};
	for (const name of ["author", "description"]) {
		const content = document.querySelector(`meta[name="${name}" i]`)?.getAttribute("content");
		if (content) metadata[name] = content;
	}
	const inField = /** @type {World} */ (globalThis).ailensSecret(document.activeElement);
	const selection = inField ? "" : String(getSelection() ?? "");
	// biome-ignore lint/performance/useDomNodeTextContent: only what the person can see
	return { value: { title: document.title, text: document.body?.innerText ?? "", selection, metadata } };
}

/** @param {string} selector */
export function query(selector) {
	// On a copy without secrets, since a selector such as :has([value^=a]) could spell one out.
	const copy = document.implementation.createHTMLDocument();
	copy.documentElement.replaceWith(copy.importNode(document.documentElement, true));
	const fields = document.querySelectorAll("input");
	for (const [i, twin] of copy.querySelectorAll("input").entries()) {
		const secrecy = /** @type {World} */ (globalThis).ailensSecret(fields[i]);
		if (secrecy === "password") twin.remove();
		else if (secrecy || twin.type === "hidden") twin.removeAttribute("value");
	}
	let found;
	try {
		found = [...copy.querySelectorAll(selector)];
	} catch {
		return { failed: "That is not a CSS selector." };
	}
	/** @param {string} text */
	const brief = (text) => (text.length > 300 ? `${text.slice(0, 300).toWellFormed()}…` : text);
	/** A form's fields hide its properties of the same name. @template {keyof Element} K @param {Element} node @param {K} name */
	const own = (node, name) => Reflect.get(Element.prototype, name, node);
	const elements = found.slice(0, 50).map((node) => ({
		tag: own(node, "localName"),
		attributes: Object.fromEntries([...own(node, "attributes")].map(({ name, value }) => [name, brief(value)])),
		text: brief((node.textContent ?? "").replace(/\s+/g, " ").trim()),
	}));
	return { value: { matches: found.length, elements } };
}

export function network() {
	const entries = /** @type {PerformanceResourceTiming[]} */ (
		["navigation", "resource"].flatMap((type) => performance.getEntriesByType(type))
	);
	const requests = entries.slice(-200).map((entry) => ({
		address: entry.name.split(/[?#;]/)[0].slice(0, 300), // the rest may hold a credential
		type: entry.initiatorType,
		status: entry.responseStatus || "not known",
		ms: Math.round(entry.duration),
		bytes: entry.encodedBodySize || "not known",
	}));
	return { value: { recorded: entries.length, requests } };
}

export function timings() {
	/** @param {string} type */
	const buffered = (type) => {
		const observer = new PerformanceObserver(() => {});
		observer.observe({ type, buffered: true });
		const entries = observer.takeRecords();
		observer.disconnect();
		return entries;
	};
	/** @param {number|undefined} time */
	const ms = (time) => (time ? Math.round(time) : "not measured");
	const [load] = /** @type {PerformanceNavigationTiming[]} */ (performance.getEntriesByType("navigation"));
	const shifts = /** @type {(PerformanceEntry & {value: number, hadRecentInput: boolean})[]} */ (
		buffered("layout-shift")
	);
	const value = {
		firstByteMs: ms(load?.responseStart),
		domContentLoadedMs: ms(load?.domContentLoadedEventEnd),
		loadMs: ms(load?.loadEventEnd),
		firstContentfulPaintMs: ms(performance.getEntriesByName("first-contentful-paint")[0]?.startTime),
		largestContentfulPaintMs: ms(buffered("largest-contentful-paint").at(-1)?.startTime),
		totalLayoutShift: shifts.reduce((sum, shift) => sum + (shift.hadRecentInput ? 0 : shift.value), 0),
		longFrames: buffered("long-animation-frame").length,
		requests: performance.getEntriesByType("resource").length,
		elements: document.getElementsByTagName("*").length,
	};
	return { value };
}

/** @param {string} url @param {Place} at */
export function navigate(url, at) {
	if (!(/** @type {World} */ (globalThis).ailensAt(at))) return { moved: true };
	setTimeout(() => location.assign(url)); // after the answer has left
	return { value: "The page is loading." };
}

/** @param {string} json the tool as it was approved, and its arguments @param {Place} at */
export async function runPageTool(json, at) {
	const { tool, args } = /** @type {{tool: Offered, args: object}} */ (JSON.parse(json));
	const context = /** @type {ToolDocument} */ (document).modelContext;
	/** @param {unknown} value @returns {string} */
	const sorted = (value) =>
		JSON.stringify(value ?? null, (_, part) =>
			part?.constructor === Object
				? Object.fromEntries(Object.entries(part).sort(([a], [b]) => (a < b ? -1 : 1)))
				: part,
		);
	const found = (await context?.getTools?.())?.find((have) => have.window === window && have.name === tool.name);
	if (!(/** @type {World} */ (globalThis).ailensAt(at))) return { moved: true };
	if (!context || found?.description !== tool.description || sorted(found.inputSchema) !== sorted(tool.schema)) {
		return { failed: "The page no longer offers that tool. Nothing ran." };
	}
	try {
		return { value: (await context.executeTool(found, args)) ?? "The tool went to another page." };
	} catch (error) {
		return { failed: `The page's tool failed: ${error}` };
	}
}
