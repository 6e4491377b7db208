// What the three surfaces share: the way to the host, and a few views.

import { approvalCard, tick } from "./card.js";
import { button, el, problem } from "./elements.js";
import { fault, Peer } from "./port.js";
import { runView } from "./run.js";
import { changeSettings, loadSettings, onSettings } from "./settings.js";

/** @import { Card } from "./card.js" */
/** @import { Child } from "./elements.js" */
/** @import { Run } from "./run.js" */
/** @import { Fault } from "./port.js" */
/**
 * @typedef {{name: string, provider: string, model?: string, boundary: string, error?: Fault,
 *   capabilities: Record<string, string>|null}} Model
 * @typedef {{name: string, description: string, schema?: {required?: string[], properties?: Record<string, {type?: string}>}}} Tool
 * @typedef {{models: Model[], policies: string[], filters: string[], tools: Tool[],
 *   selfTest: boolean}} Status
 */

/** @type {Peer|undefined} */
let worker;

/**
 * Calls the host, through the service worker.
 * @template Result
 * @template [Update=never]
 * @param {string} method @param {object} [params]
 * @param {{signal?: AbortSignal, update?: (value: Update) => void}} [call]
 * @returns {Promise<Result>}
 */
export async function host(method, params = {}, { signal, update } = {}) {
	if (!worker) {
		worker = new Peer(chrome.runtime.connect(), () => {});
		worker.closed.then(() => {
			worker = undefined;
		});
	}
	try {
		const tell = (/** @type {unknown} */ value) => update?.(/** @type {Update} */ (value));
		return /** @type {Result} */ (await worker.call(method, params, { signal, update: tell }));
	} catch (error) {
		if (!(error instanceof Error) || error.name !== "Disconnected") throw error;
		throw fault(error.name, "The host went away. Whatever had started will not be run again.");
	}
}

/** @param {string} id */
export const byID = (id) => /** @type {HTMLElement} */ (document.getElementById(id));

/** @param {Element} node @param {...(Child|Child[])} children */
export const fill = (node, ...children) => node.replaceChildren(...el("div", "", ...children).childNodes);

/**
 * Applies the theme, shows install help while the host is out of reach, and calls up each time that it is reached.
 * @param {() => unknown} up
 */
export async function start(up) {
	const theme = async () => {
		document.documentElement.dataset.theme = (await loadSettings()).theme;
	};
	theme();
	onSettings(theme);
	setInterval(() => tick(document), 1000);
	/** @param {{up: boolean, error?: Fault}} link */
	const update = (link) => {
		document.body.dataset.link = link.up ? "up" : "down";
		fill(byID("help"), !link.up && installHelp(link.error));
		if (link.up) up();
	};
	for (;;) {
		await host("link", {}, { update }).catch(() => {}); // until the browser restarts the service worker
		await new Promise((resolve) => setTimeout(resolve, 500));
	}
}

/** @param {Fault} [error] */
function installHelp(error) {
	return el(
		"section",
		{ class: "card stack", role: "alert" },
		el("h2", "", "AI Lens cannot reach its host"),
		el("p", "muted", error?.message),
		el("p", "", "The extension decides nothing by itself. In a terminal, run:"),
		el("pre", "raw", "ailens browser install\nailens doctor"),
		el("p", "muted", "It keeps trying, and connects as soon as the host answers."),
	);
}

/** @param {string} label @param {HTMLElement} control */
export const labelled = (label, control) => el("label", "field", el("span", "muted", label), control);

/** @param {string} label @param {HTMLInputElement} box */
export const ticked = (label, box) => el("label", "tick", box, label);

/** @param {string[]} names @param {string} [chosen] */
export function select(names, chosen) {
	// A choice that the host no longer has stays in sight, so that it can be changed.
	const all = chosen && !names.includes(chosen) ? [...names, chosen] : names;
	return el(
		"select",
		"",
		all.map((name) => new Option(name, name, false, name === chosen)),
	);
}

/** @param {"model"|"policy"|"filter"|"theme"} setting @param {string[]} names @param {string} chosen */
export function picker(setting, names, chosen) {
	const node = select(names, chosen);
	node.name = setting;
	node.addEventListener("change", () =>
		changeSettings((settings) => Object.assign(settings, { [setting]: node.value })),
	);
	return node;
}

/** @param {Model|undefined} model */
export function modelBadge(model) {
	const state = model?.capabilities?.prompt ?? "unreachable";
	const tone = state === "available" ? "good" : state.startsWith("download") ? "wait" : "bad";
	const name = model?.model?.replace(/ \(.*/, "") ?? model?.provider;
	const text =
		tone === "bad" ? `model ${state}` : [name, model?.boundary, tone === "wait" && state].filter(Boolean).join(" · ");
	return el("span", { class: `badge model ${tone}`, title: model?.error?.message ?? model?.model ?? "" }, text);
}

/** @param {Run|undefined} run */
export function inspector(run) {
	if (!run) return undefined;
	const node = el("details", "inspector", el("summary", "", "Inspect"));
	node.addEventListener("toggle", () => node.append(runView(run)), { once: true });
	return node;
}

/** @param {Fault|undefined} error */
export function failure(error) {
	if (!error) return undefined;
	return error.name === "AbortError" ? el("p", "notice calm", "Stopped.") : problem(error.message);
}

/**
 * Shows a request's card until it has been answered, here or elsewhere, or is void.
 * @param {Element} where @param {Card} card @param {AbortSignal} [signal]
 */
export async function awaitAnswer(where, card, signal) {
	/** @param {Card} now */
	const draw = (now) => {
		/** @param {object} answer */
		const send = async (answer) => {
			/** @type {Card} */
			const next = await host("answer", answer);
			if (next.state === "pending") draw(next); // it needs more approvers
		};
		const approve = (/** @type {string} */ request, /** @type {string} */ digest) =>
			send({ request, digest, approve: true });
		fill(where, approvalCard(now, { approve, reject: (request, reason) => send({ request, reason }) }));
		// The end of the target is what the person most needs to read.
		const target = now.facts?.find(({ name }) => name === "Runs on")?.text;
		const part = target?.match(/ › document \w+ › (?:element \d+: )?(.*)/s)?.[1];
		if (part) where.querySelector("header")?.after(el("p", "notice wait part", part));
	};
	draw(card);
	where.scrollIntoView({ block: "nearest" });
	try {
		fill(where, approvalCard(await host("settle", { request: card.id }, { signal })));
	} catch (error) {
		fill(where);
		throw error;
	}
}

/**
 * Returns the offer to grant a tab's site, or nothing if it is granted or cannot be.
 * @param {number} tab
 */
export async function siteOffer(tab) {
	// The list of targets tells the address without a permission to read every tab's.
	const url = URL.parse((await chrome.debugger.getTargets()).find(({ tabId }) => tabId === tab)?.url ?? "");
	if (!url?.protocol.startsWith("http")) return undefined;
	// A pattern without a port would grant every port of the host.
	const origins = [`${url.protocol}//${url.hostname}:${url.port || (url.protocol === "https:" ? 443 : 80)}/*`];
	if (await chrome.permissions.contains({ origins })) return undefined;
	return el(
		"div",
		"empty",
		el("h2", "", `AI Lens is off on ${url.host}`),
		el("p", "", "It reads nothing of a site until you allow it there."),
		button("Allow on this site", () => chrome.permissions.request({ origins }), "primary"),
	);
}
