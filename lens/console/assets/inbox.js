// The approvals inbox. New cards go to the end and answered ones stay until they are cleared, so that another request's
// Approve does not slide under the pointer. When cards must move, their buttons ignore the pointer for a moment.

import { ask, Locked } from "./api.js";
import { approvalCard } from "./card.js";
import { button, el, emptyState } from "./elements.js";
import { heading } from "./observatory.js";

/**
 * @typedef {{card: import("./card.js").Card, stamp: string, editable: boolean, note?: string}} Item
 * @typedef {{items: Item[]|null, gone: string[]|null, more: boolean, readOnly: boolean}} News
 */

// An unknown outcome may yet be told, by its worker or by a person.
const LIVE = ["pending", "approved", "running", "outcome-unknown"];
const RETRY_MS = 2000;
const HIDDEN_MS = 10000;
const STEADY_MS = 600;

/** @type {Map<string, Item & {node: HTMLElement}>} */
const shown = new Map();
let readOnly = true;
let steadyFrom = 0;

const cards = el("div", "stack");
cards.addEventListener(
	"click",
	(click) => click.detail > 0 && click.timeStamp < steadyFrom && click.stopPropagation(),
	{ capture: true },
);
const moved = () => {
	steadyFrom = performance.now() + STEADY_MS;
};
const none = emptyState(
	"Nothing awaits approval",
	el("p", "", "When policy holds a call for a person, it appears here at once."),
	el("a", { href: "#/runs" }, "See what has run"),
);
const banner = el("p", "notice calm", "This console is read-only: it has no approver.");
const behind = el("p", "notice wait", "More requests wait behind these, and come in as you answer.");
const clear = button("Clear answered", () => {
	for (const [id, { card }] of shown) if (!LIVE.includes(card.state)) drop(id);
	tally();
	inbox.querySelector("h1")?.focus();
});
for (const node of [none, banner, behind, clear]) node.hidden = true;

export const inbox = el("div", "stack narrow", heading("Approvals", clear), banner, none, cards, behind);

/**
 * Draws a request with the buttons that work here.
 * @param {Item} item
 * @param {(items: Item[]) => unknown} answered gets the request as it then stands, and its edit if it has one
 */
export function cardOf({ card, editable, note }, answered) {
	/** @param {string} reply @param {Record<string, string>} body */
	const send = async (reply, body) => answered(await ask(`requests/${card.id}/${reply}`, JSON.stringify(body)));
	/** @type {import("./card.js").Actions} */
	const actions = { link: (id) => `#/runs/${id}` };
	if (!readOnly) {
		actions.approve = (_, digest) => send("approve", { digest });
		actions.reject = (_, reason) => send("reject", { reason });
		actions.revoke = () => send("revoke", {});
		actions.resolve = (_, outcome, note) => send("resolve", { outcome, note });
		if (editable) actions.edit = (_, source) => send("edit", { arguments: source });
	}
	const node = approvalCard(card, actions);
	if (note) node.querySelector("footer")?.before(el("p", "notice wait", note));
	return node;
}

/**
 * Reports whether two items draw the same card. An approval that is discarded at once changes only the note.
 * @param {Item|undefined} a @param {Item|undefined} b
 */
export const alike = (a, b) => a?.stamp === b?.stamp && a?.note === b?.note;

/** @param {Item} item */
function put(item) {
	const old = shown.get(item.card.id);
	if (alike(old, item)) return;
	const node = cardOf(item, (items) => {
		if (!shown.has(item.card.id)) return; // it has been answered, and cleared
		// If the card has changed meanwhile, that news is at least as late as this.
		for (const next of items) if ((shown.get(next.card.id)?.stamp ?? item.stamp) === item.stamp) put(next);
		tally();
		// The person may have moved on before this reply came.
		if (!shown.get(item.card.id)?.node.contains(document.activeElement)) return;
		const before = scrollY;
		shown.get(items[items.length - 1].card.id)?.node.focus();
		if (scrollY !== before) moved();
	});
	shown.set(item.card.id, { ...item, node });
	if (!old) return cards.append(node);
	const focused = old.node.contains(document.activeElement);
	const height = old.node.offsetHeight;
	if (height) node.style.minHeight = `${height}px`;
	old.node.replaceWith(node);
	if (node.offsetHeight !== height) moved();
	if (focused) node.focus({ preventScroll: true });
}

/** @param {string} id */
function drop(id) {
	shown.get(id)?.node.remove();
	shown.delete(id);
	moved();
}

function tally() {
	const states = [...shown.values()].map(({ card }) => card.state);
	const waiting = states.filter((state) => state === "pending").length;
	const text = `${waiting}${behind.hidden ? "" : "+"}`;
	none.hidden = states.length > 0;
	clear.hidden = states.every((state) => LIVE.includes(state));
	document.title = waiting ? `(${text}) AI Lens` : "AI Lens";
	Object.assign(document.getElementById("count") ?? {}, { textContent: text, hidden: !waiting });
}

/**
 * Keeps the inbox up to date until the secret is refused. A hidden tab asks now and then instead of waiting, since a
 * browser opens only six connections to a host.
 * @param {(state: "live"|"offline"|"locked") => void} report
 */
export async function follow(report) {
	for (let wait = false; ;) {
		const turn = new AbortController();
		document.addEventListener("visibilitychange", () => turn.abort(), { signal: turn.signal });
		let rest = document.hidden ? HIDDEN_MS : 0;
		try {
			const live = [...shown].filter(([, { card }]) => LIVE.includes(card.state));
			const known = Object.fromEntries(live.map(([id, { stamp }]) => [id, stamp]));
			/** @type {News} */
			const news = await ask("inbox", JSON.stringify({ known, wait: wait && !document.hidden }), turn.signal);
			readOnly = news.readOnly;
			banner.hidden = !readOnly;
			behind.hidden = !news.more;
			// A card may have been answered and cleared since this was asked.
			news.items?.filter(({ card }) => shown.has(card.id) || !(card.id in known)).forEach(put);
			news.gone?.forEach(drop);
			tally();
			report("live");
			wait = true;
		} catch (error) {
			if (error instanceof Locked) return report("locked");
			if (!turn.signal.aborted) report("offline");
			wait = false;
			rest = turn.signal.aborted ? 0 : RETRY_MS;
		}
		await new Promise((resume) => {
			setTimeout(resume, rest);
			turn.signal.addEventListener("abort", resume);
		});
		turn.abort();
	}
}
