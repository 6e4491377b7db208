// The page tools. The host calls one only after its start is on record.

import { debugging, resultOf, secrecyOf, textOf } from "./debugger.js";
import { confirm, inPage, MOVED, navigate, network, query, runPageTool, timings, toolError } from "./inpage.js";
import { nodesOf, quote, snapshot } from "./snapshot.js";

/** @import { Debugging, Evaluated } from "./debugger.js" */
/** @import { Offered, Place } from "./inpage.js" */
/**
 * @template Args
 * @typedef {Place & {args: Args, element?: string, tool?: Offered}} Step
 */

const MAX_RESULT = 1 << 20;
const STYLES = ["display", "position", "width", "height", "margin", "padding", "color", "background-color", "font"];

/**
 * Takes hold of an element. Its number is the browser's own, which no other element of the document ever gets.
 * @param {Debugging} d @param {number} backendNodeId
 */
async function hold(d, backendNodeId) {
	try {
		/** @type {{object: {objectId: string}}} */
		const { object } = await d.send("DOM.resolveNode", { backendNodeId, executionContextId: d.ours.id });
		/** @template Arg @param {(this: HTMLElement, arg: Arg) => unknown} func @param {Arg} value */
		const apply = async (func, value, userGesture = false) => {
			const functionDeclaration = `function (arg, at) {
				if (!ailensAt(at)) throw "${MOVED}";
				if (!(this instanceof Element && this.isConnected && this.ownerDocument === document)) throw "The element is not in the page.";
				return (${func}).call(this, arg);
			}`;
			const call = { functionDeclaration, arguments: [{ value }, { value: d.at }], returnByValue: true, userGesture };
			return resultOf(await d.send("Runtime.callFunctionOn", { objectId: object.objectId, ...call }));
		};
		const leadsTo = await apply(destination, null);
		const nodes = await nodesOf(d, "getPartialAXTree", { backendNodeId, fetchRelatives: false });
		const role = nodes[0].ignored ? "unseen element" : nodes[0].role?.value;
		const description = `element ${backendNodeId}: ${role} ${quote(nodes[0].name?.value)}${leadsTo}`;
		const secret = (await secrecyOf(d, backendNodeId)) === "password";
		await confirm(d.at);
		return { description, secret, apply };
	} catch (error) {
		const { message } = /** @type {Error} */ (error);
		throw toolError(message === MOVED ? message : `${message} Nothing was done.`);
	}
}

/** @this {HTMLElement} */
function destination() {
	/** A click also reaches what is around a shadow tree. @param {Element} from @param {string} selector @returns {Element|null} */
	const around = (from, selector) => {
		const root = from.getRootNode();
		return from.closest(selector) ?? (root instanceof ShadowRoot ? around(root.host, selector) : null);
	};
	const link = around(this, ":any-link");
	if (link) {
		const href = link instanceof SVGAElement ? link.href.baseVal : link.getAttribute("href");
		return `, which leads to ${URL.parse(href ?? "", document.baseURI)}`;
	}
	const control = around(this, "button, input, label");
	const button = control instanceof HTMLLabelElement ? control.control : control;
	if (!(button instanceof HTMLButtonElement || button instanceof HTMLInputElement) || !button.form) return "";
	// A field named "action" would hide the form's own property.
	const action = button.getAttribute("formaction") ?? Element.prototype.getAttribute.call(button.form, "action");
	return `, in a form for ${action ? URL.parse(action, document.baseURI) : location.href}`;
}

/**
 * The events go to the element itself. A click at its position could land on whatever the page put there.
 * @this {HTMLElement}
 */
function click() {
	if (this.matches(":disabled")) throw "The element is disabled. Nothing was done.";
	this.scrollIntoView({ block: "nearest" });
	const { x, y, width, height } = this.getBoundingClientRect();
	const at = { bubbles: true, cancelable: true, composed: true, clientX: x + width / 2, clientY: y + height / 2 };
	for (const type of ["pointerdown", "mousedown", "pointerup", "mouseup", "click"]) {
		if (type === "pointerup") this.focus();
		this.dispatchEvent(new PointerEvent(type, { ...at, pointerType: "mouse", isPrimary: true }));
	}
	return "Clicked.";
}

/** @this {HTMLElement} @param {string} text */
function type(text) {
	const field = this instanceof HTMLInputElement || this instanceof HTMLTextAreaElement;
	if (!this.matches(":read-write")) throw "The element takes no text. Nothing was done.";
	this.focus();
	if (field) this.select();
	else getSelection()?.selectAllChildren(this);
	if (!this.matches(":focus") && /** @type {Document} */ (this.getRootNode()).activeElement !== this) {
		throw "The page moved the focus away. Nothing was typed.";
	}
	if (!document.execCommand(text ? "insertText" : "delete", false, text)) throw "The element did not take the text.";
	return "Typed.";
}

/** @this {HTMLElement} @param {string[]} names */
function styles(names) {
	const computed = getComputedStyle(this);
	return Object.fromEntries(names.map((name) => [name, computed.getPropertyValue(name)]));
}

/**
 * @template Arg
 * @param {Step<{element: number}>} step @param {(this: HTMLElement, arg: Arg) => unknown} func @param {Arg} arg
 */
const onElement = (step, func, arg, userGesture = false) =>
	debugging(step, async (d) => {
		const { description, secret, apply } = await hold(d, step.args.element);
		if (secret || description !== step.element) throw toolError("The element has changed. Nothing was done.");
		return apply(func, arg, userGesture);
	});

/**
 * Keeps what was read only if the page has stayed where it was.
 * @template Arg
 * @param {Place} at @param {(arg: Arg) => unknown} func @param {Arg} arg
 */
const read = (at, func, arg) => inPage(at, func, arg).finally(() => confirm(at));

/** @param {Debugging} d @param {string} source */
async function evaluate(d, source) {
	await confirm(d.at);
	// In one script with the source, the check leaves the page no moment in which to move.
	const strict = /^\s*(["'])use strict\1/.test(source) ? '"use strict";' : "";
	const expression = `${strict}if (location.href !== ${JSON.stringify(d.at.url)}) throw "${MOVED}";${source}`;
	const how = { uniqueContextId: d.page.uniqueId, awaitPromise: true, timeout: 30000 };
	/** @type {Evaluated} */
	const ran = await d.send("Runtime.evaluate", { expression, ...how });
	const { objectId, type, subtype = "" } = ran.result;
	let value = resultOf(ran);
	if (objectId) {
		// It has run, so a result that is no JSON, as window is not, is no doubt about the outcome.
		const copy = { objectId, functionDeclaration: "function () { return this }", returnByValue: true };
		value = textOf(ran.result);
		if (type === "object" && !/node|error|regexp|date|map|set/.test(subtype)) {
			value = await /** @type {Promise<Evaluated>} */ (d.send("Runtime.callFunctionOn", copy))
				.then(resultOf)
				.catch(() => `It ran, but its result (${value}) cannot be written as JSON.`);
		}
	}
	const size = JSON.stringify(value).length;
	return size > MAX_RESULT ? `It ran, but its result of ${size} characters is over the limit of ${MAX_RESULT}.` : value;
}

export const toolMethods = {
	/** @param {Step<{element: number}>} step */
	"page.element": (step) =>
		debugging(step, async (d) => {
			const { description, secret } = await hold(d, step.args.element);
			return { description, secret };
		}),
	/** @param {Step<{from?: number}>} step */
	"tool.snapshot": (step) => debugging(step, (d) => snapshot(d, step.args.from)),
	/** @param {Step<{element: number}>} step */
	"tool.click": (step) => onElement(step, click, null, true),
	/** @param {Step<{element: number, text: string}>} step */
	"tool.type": (step) => onElement(step, type, step.args.text, true),
	/** @param {Step<{element: number, properties?: string[]}>} step */
	"tool.styles": (step) => onElement(step, styles, step.args.properties ?? STYLES),
	/** @param {Step<{selector: string}>} step */
	"tool.query": (step) => read(step, query, step.args.selector),
	/** @param {Place} at */
	"tool.network": (at) => read(at, network, null),
	/** @param {Place} at */
	"tool.performance": (at) => read(at, timings, null),
	/** @param {Step<{url: string}>} step */
	"tool.navigate": (step) => inPage(step, navigate, step.args.url),
	/** @param {Step<object>} step */
	"tool.webmcp": (step) => inPage(step, runPageTool, JSON.stringify({ tool: step.tool, args: step.args })),
	/** @param {Place} at */
	"tool.console": (at) =>
		debugging(at, async (d) => {
			const own = d.logged.filter(({ context }) => context === d.page.id);
			await confirm(d.at);
			return { recorded: own.length, messages: own.slice(-200).map(({ level, text }) => ({ level, text })) };
		}),
	/** @param {Step<{expression: string}>} step */
	"tool.evaluate": (step) => debugging(step, (d) => evaluate(d, step.args.expression)),
};
