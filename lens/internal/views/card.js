// A request, for the person who answers it. Card mirrors the Go type.

import { badge, button, duration, el, HIDDEN, problem, toneOf } from "./elements.js";
import { fieldList } from "./fields.js";

/** @import { Child } from "./elements.js" */
/** @import { Field } from "./fields.js" */

/**
 * @typedef {{id: string, state: string, tool: string, digest: string, source: string, expires: string,
 *   arguments: Field[]|null, defaults: Field[]|null, sent: Field[]|null, facts: Field[]|null,
 *   reasons: string[]|null, quorums: {approvers: number, groups?: string[]}[]|null, approvers: string[]|null,
 *   message?: string, resolvedBy?: string, repeats?: string, edits?: string, replacedBy?: string}} Card
 */

/**
 * What a card can do. A button is there only if its callback is. If a callback rejects, the card shows why.
 * @typedef {object} Actions
 * @property {(id: string, digest: string) => Promise<unknown>} [approve]
 * @property {(id: string, reason: string) => Promise<unknown>} [reject]
 * @property {(id: string) => Promise<unknown>} [revoke]
 * @property {(id: string, source: string) => Promise<unknown>} [edit] gets the arguments as JSON text
 * @property {(id: string, outcome: "completed"|"failed", note: string) => Promise<unknown>} [resolve]
 * @property {(id: string) => string} [link] the address of a run's page
 */

/** @type {Record<string, string>} */
const ENDINGS = {
	approved: "Approved. It runs once, when its host resumes it.",
	allowed: "Policy allows it. It needs no approval.",
	running: "Running now.",
	completed: "It ran once, and completed.",
	failed: "It ran once, and failed.",
	"outcome-unknown": "It started and went silent. It will not be run again.",
	rejected: "Rejected. Nothing ran.",
	revoked: "Withdrawn. Nothing ran.",
	expired: "It expired. Nothing ran.",
	denied: "Denied by policy. Nothing ran.",
};

/**
 * Draws a request, whole, with the answers that it can still take.
 * @param {Card} card
 * @param {Actions} [actions]
 */
export function approvalCard(card, actions = {}) {
	/** @param {string} id @param {string} [label] */
	const run = (id, label = id) => (actions.link ? el("a", { href: actions.link(id) }, label) : id);
	/** @param {string} title @param {Field[]|null} fields */
	const part = (title, fields) => fields && [el("h3", "", title), el("div", "effect", fieldList(fields))];
	const open = card.state === "pending" || card.state === "approved";
	const unasked = !card.approvers && ["running", "completed", "failed", "outcome-unknown"].includes(card.state);
	const why = unasked ? [] : (card.reasons ?? ["no rule of a policy allows it"]);
	/** @type {Field[]} */
	const needs = (card.quorums ?? []).map(({ approvers, groups }) => ({
		name: "needs",
		kind: "string",
		text: `${approvers} to approve${groups ? `, from ${groups.join(" or ")}` : ""}`,
	}));
	/** @type {Field[]} */
	const approvers = card.approvers ? [{ name: "approved by", kind: "string", text: card.approvers.join(", ") }] : [];
	const facts = (card.facts ?? []).map((fact) => ({ ...fact, name: fact.name.toLowerCase() }));
	const node = el(
		"article",
		{ class: `card approval ${toneOf(card.state)}`, tabindex: "-1", "data-id": card.id },
		el(
			"header",
			"",
			el("h2", "", card.tool),
			badge(card.state),
			open && el("time", { class: "left", datetime: card.expires }),
		),
		!unasked &&
			el(
				"ul",
				{ class: "why", "aria-label": "Why policy asked" },
				why.map((reason) => el("li", "", reason)),
			),
		card.repeats && el("p", "notice wait", "This exact effect has already run: ", run(card.repeats)),
		card.edits && el("p", "notice busy", "This is an edit of ", run(card.edits)),
		part("Arguments", card.arguments) ??
			el("p", "muted", card.source ? "No arguments." : "Its arguments were not kept."),
		part("Left out, so the tool's declared defaults apply", card.defaults),
		part(`What the ${card.edits ? "edit asked for" : "model sent"}, before policy rewrote it`, card.sent),
		fieldList([...facts, ...needs, ...approvers, { name: "digest", kind: "json", text: card.digest }], false),
		answers(card, actions, actions.link && run(card.replacedBy ?? card.id, card.replacedBy ? "See the edit" : "Trace")),
	);
	const unseen = node.querySelector(".unseen");
	if (unseen && open) {
		node.querySelector(".why")?.after(el("p", "notice wait", "It holds invisible characters. Each is marked below."));
	}
	tick(node);
	return node;
}

/** @param {Card} card @param {Actions} actions @param {Child} link */
function answers(card, { approve, reject, revoke, edit, resolve }, link) {
	const foot = el("footer", "");
	let busy = false;
	/** @param {() => Promise<unknown>} answer */
	const send = async (answer) => {
		if (busy) return;
		busy = true;
		foot.setAttribute("aria-busy", "true");
		foot.querySelector("[role=alert]")?.remove();
		await answer().catch((error) => foot.append(problem(error)));
		foot.removeAttribute("aria-busy");
		busy = false;
	};
	/**
	 * Swaps the buttons for a form of one field.
	 * @param {string} label @param {HTMLInputElement|HTMLTextAreaElement} input @param {HTMLElement} submit
	 * @param {(id: string, value: string) => Promise<unknown>} answer
	 */
	const ask = (label, input, submit, answer) => {
		const opener = document.activeElement;
		const cancel = () => {
			foot.replaceChildren(row);
			if (opener instanceof HTMLElement) opener.focus();
		};
		const form = el("form", "", el("label", "", label, input), el("div", "buttons", submit, button("Cancel", cancel)));
		form.addEventListener("keydown", (event) => event.key === "Escape" && cancel());
		form.addEventListener("submit", (event) => {
			event.preventDefault();
			send(() => answer(card.id, input.value));
		});
		foot.replaceChildren(form);
		input.focus();
	};
	/** @param {NonNullable<Actions["edit"]>} answer */
	const askEdit = (answer) => {
		const rows = String(Math.min(card.source.split("\n", 16).length + 1, 16));
		const input = el("textarea", { rows, spellcheck: "false" });
		// Inside a JSON string an escape means the same, and can be seen.
		input.value = card.source.replace(HIDDEN, (stretch) =>
			stretch.replace(/[\s\S]/g, (unit) => `\\u${unit.charCodeAt(0).toString(16).padStart(4, "0")}`),
		);
		const label = "Arguments. An edit is checked like any call, and then needs approval.";
		ask(label, input, el("button", "primary", "Propose edit"), answer);
	};
	/** @param {NonNullable<Actions["reject"]>} answer */
	const askReason = (answer) =>
		ask("What to tell the model (optional)", el("input", { type: "text" }), el("button", "danger", "Reject"), answer);
	/** @param {NonNullable<Actions["resolve"]>} answer @param {"completed"|"failed"} outcome */
	const resolving = (answer, outcome) =>
		button(`It ${outcome}`, () => {
			const submit = el("button", "primary", `Record as ${outcome}`);
			const label = "How you know (optional). It stands as the result, and nothing runs.";
			ask(label, el("input", { type: "text" }), submit, (id, note) => answer(id, outcome, note));
		});

	const pending = card.state === "pending";
	const told = card.resolvedBy && `It went silent, and ${card.resolvedBy} recorded that it ${card.state}.`;
	const ending = card.replacedBy ? "Replaced by an edit. Nothing ran." : told || ENDINGS[card.state];
	const row = el(
		"div",
		"buttons",
		// The second half of a double click was aimed at whatever stood here before.
		pending &&
			approve &&
			button("Approve once", (click) => click.detail < 2 && send(() => approve(card.id, card.digest)), "primary"),
		pending && edit && button("Edit", () => askEdit(edit)),
		pending && reject && button("Reject", () => askReason(reject), "danger"),
		ending && el("p", "ending", ending, card.message && el("span", "string muted", card.message)),
		card.state === "outcome-unknown" && resolve && [resolving(resolve, "completed"), resolving(resolve, "failed")],
		(card.state === "approved" || (pending && card.approvers)) &&
			revoke &&
			button("Revoke", () => send(() => revoke(card.id)), "danger"),
		link,
	);
	foot.append(row);
	return foot;
}

/**
 * Brings the time left on each card under root up to date. Call it every second.
 * @param {ParentNode} root
 * @param {number} [now]
 */
export function tick(root, now = Date.now()) {
	for (const node of root.querySelectorAll("time.left")) {
		const left = Date.parse(node.getAttribute("datetime") ?? "") - now;
		node.textContent = left < 1000 ? "no time left" : `${duration(Math.floor(left / 1000) * 1000)} left`;
		node.classList.toggle("soon", left < 60000);
	}
}
