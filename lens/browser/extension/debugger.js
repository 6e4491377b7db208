// The debugger, attached to a tab only while it is needed. Chrome shows its banner for as long.

import { confirm, toolError } from "./inpage.js";

/** @import { Place, Secrecy } from "./inpage.js" */
/**
 * @typedef {{id: number, uniqueId: string, origin: string, auxData: {isDefault: boolean, frameId: string}}} Context
 * @typedef {{type: string, subtype?: string, value?: unknown, description?: string, unserializableValue?: string,
 *   objectId?: string}} Remote
 * @typedef {{text: string, exception?: Remote, executionContextId?: number}} Thrown
 * @typedef {{result: Remote, exceptionDetails?: Thrown}} Evaluated
 * @typedef {{context: number, level: string, text: string}} Logged
 * @typedef {{ready: Promise<unknown>, users: number, idle: number, contexts: Context[], logged: Logged[]}} Attachment
 * @typedef {<Result>(method: string, params?: Record<string, unknown>) => Promise<Result>} Send
 * @typedef {{send: Send, at: Place, page: Context, ours: Context, logged: Logged[]}} Debugging
 */

const IDLE_MS = 3000;
const WORK_MS = 60000; // as long as the host waits
const MAX_LOGGED = 1000;

/** @type {Map<number, Attachment>} */
const attached = new Map();

/** @param {Remote} remote */
export const textOf = (remote) => remote.description ?? String(remote.value);

/** @param {Evaluated} evaluated */
export function resultOf({ result, exceptionDetails: thrown }) {
	if (thrown) throw toolError(thrown.exception ? textOf(thrown.exception).split("\n")[0] : thrown.text);
	return result.value !== undefined ? result.value : (result.unserializableValue ?? result.type);
}

/** Asks the world in which the page's fields are watched. @param {Debugging} d @param {number} [backendNodeId] */
export async function secrecyOf({ send, ours }, backendNodeId) {
	/** @type {{object: {objectId: string}}} */
	const { object } = await send("DOM.resolveNode", { backendNodeId, executionContextId: ours.id });
	const call = { objectId: object.objectId, functionDeclaration: "function () { return ailensSecret(this) }" };
	return /** @type {Secrecy} */ (resultOf(await send("Runtime.callFunctionOn", call)));
}

chrome.debugger.onDetach.addListener(({ tabId }) => attached.delete(tabId ?? -1));
chrome.debugger.onEvent.addListener(({ tabId }, method, params) => {
	const tab = attached.get(tabId ?? -1);
	if (!tab) return;
	/** @param {number|undefined} context @param {string} level @param {string} text */
	const log = (context = 0, level, text) => {
		if (tab.logged.push({ context, level, text: text.slice(0, 1000).toWellFormed() }) > MAX_LOGGED) tab.logged.shift();
	};
	if (method === "Runtime.executionContextsCleared") {
		tab.contexts.length = tab.logged.length = 0;
	} else if (method === "Runtime.executionContextCreated") {
		tab.contexts.push(/** @type {{context: Context}} */ (params).context);
	} else if (method === "Runtime.consoleAPICalled") {
		const call = /** @type {{type: string, args: Remote[], executionContextId: number}} */ (params);
		log(call.executionContextId, call.type, call.args.map(textOf).join(" "));
	} else if (method === "Runtime.exceptionThrown") {
		const thrown = /** @type {{exceptionDetails: Thrown}} */ (params).exceptionDetails;
		log(thrown.executionContextId, "exception", thrown.exception ? textOf(thrown.exception) : thrown.text);
	}
});

/** @param {number} tabId @returns {Attachment} */
function attach(tabId) {
	const ready = chrome.debugger
		.detach({ tabId }) // from an earlier worker, if one left it attached
		.catch(() => {})
		.then(() => chrome.debugger.attach({ tabId }, "1.3"))
		.then(() => chrome.debugger.sendCommand({ tabId }, "Runtime.enable"));
	const tab = { ready, users: 0, idle: 0, contexts: [], logged: [] };
	attached.set(tabId, tab);
	ready.catch(() => attached.delete(tabId));
	return tab;
}

/**
 * The debugger speaks to whatever a tab shows, granted or not. So work takes hold of something of one document, such
 * as a context or an element, and then calls confirm to learn that it is the right place.
 * @template Result
 * @param {Place} at @param {(debugging: Debugging) => Promise<Result>} work
 */
export async function debugging(at, work) {
	await confirm(at);
	const tabId = at.tab;
	const tab = attached.get(tabId) ?? attach(tabId);
	const send = /** @type {Send} */ ((method, params) => chrome.debugger.sendCommand({ tabId }, method, params));
	let patience = 0;
	tab.users++;
	clearTimeout(tab.idle);
	try {
		await tab.ready.catch((error) => Promise.reject(toolError(`The debugger cannot attach: ${error.message}`)));
		const frameId = /** @type {{frameTree: {frame: {id: string}}}} */ (await send("Page.getFrameTree")).frameTree.frame
			.id;
		const page = tab.contexts.findLast(({ auxData }) => auxData.isDefault && auxData.frameId === frameId);
		const ours = tab.contexts.findLast(
			({ origin, auxData }) => origin === location.origin && auxData.frameId === frameId,
		);
		if (!page || !ours) throw toolError("The page is not ready. Nothing was done.");
		/** @type {Promise<never>} The page may never answer, and the debugger must still leave. */
		const silence = new Promise((_, reject) => {
			patience = setTimeout(reject, WORK_MS, new Error("The page did not answer."));
		});
		return await Promise.race([work({ send, at, page, ours, logged: tab.logged }), silence]);
	} finally {
		clearTimeout(patience);
		if (--tab.users === 0) {
			tab.idle = setTimeout(() => {
				if (attached.get(tabId) === tab && attached.delete(tabId)) chrome.debugger.detach({ tabId }).catch(() => {});
			}, IDLE_MS);
		}
	}
}
