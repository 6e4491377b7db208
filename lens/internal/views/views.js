// Approval and trace views: functions from data and callbacks to DOM nodes. They fetch nothing and keep no state.
// The data's types mirror those of the Go package beside this file. Every string becomes a text node.

/**
 * @typedef {{name: string, kind: "string"|"json"|"object"|"array", text?: string, fields?: Field[]}} Field
 * @typedef {{id: string, state: string, tool: string, digest: string, source: string, expires: string,
 *   arguments: Field[]|null, defaults: Field[]|null, sent: Field[]|null, facts: Field[]|null,
 *   reasons: string[]|null, quorums: {approvers: number, groups?: string[]}[]|null, approvers: string[]|null,
 *   message?: string, resolvedBy?: string, repeats?: string, edits?: string, replacedBy?: string}} Card
 * @typedef {{events: number, started?: string, outcome: string|null,
 *   sessionCreateMs: number|null, firstChunkMs: number|null, totalPromptMs: number|null}} Summary
 * @typedef {{id: string, mode: string, title: string, actor?: string, origin?: string, durationMs: number|null,
 *   summary: Summary}} Row
 * @typedef {{type: string, offsetMs: number|null, count: number, note?: string, raw: string[]}} Step
 * @typedef {{status: string, detail: string}} Verification
 * @typedef {Row & {verification: Verification, sections: Field[]|null, steps: Step[]|null}} Run
 * @typedef {Node|string|false|null|undefined} Child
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

// What draws nothing, passes for a space or reorders its neighbours, in stretches of one character.
const HIDDEN = /(?![\n\t ])([\p{C}\p{Z}\p{Default_Ignorable_Code_Point}\p{Variation_Selector}\u2800])\1{0,999}/gu;
// A number after right-to-left text joins it, so that "100 200" would be drawn as "200 100".
const RTL = String.raw`\u0590-\u08ff\ufb1d-\ufdff\ufe70-\ufefc\u{10800}-\u{10fff}\u{1e800}-\u{1efff}`;
const MISLEADING = new RegExp(String.raw`${HIDDEN.source}|(?=\d)(?<=[${RTL}][^${RTL}\p{L}\d\n]*)`, "gu");
const MAX_MARKS = 2000;
const PAGE = 200;
const MAX_UNFOLDED = 10000;

/**
 * Returns text with each hidden character named, and its numbers in their order. Past a limit that is done in plain
 * text, so that the page stays quick.
 * @param {string} value
 * @returns {(Node|string)[]}
 */
function reveal(value) {
	const parts = [];
	let plain = "";
	let from = 0;
	for (const { 0: stretch, 1: character, index } of value.matchAll(MISLEADING)) {
		const name = character && nameOf(character, stretch.length / character.length);
		plain += value.slice(from, index);
		from = index + stretch.length;
		if (parts.length < 2 * MAX_MARKS) {
			const mark = name ? el("mark", { class: "unseen", title: "An invisible character" }, name) : el("span", "ltr");
			parts.push(plain, mark);
			plain = "";
		} else {
			plain += name ? `⟦${name}⟧` : "\u200e";
		}
	}
	return [...parts, plain + value.slice(from)];
}

/** @param {string} character @param {number} count */
function nameOf(character, count) {
	const code = (character.codePointAt(0) ?? 0).toString(16).toUpperCase().padStart(4, "0");
	return `U+${code}${count > 1 ? `×${count}` : ""}`;
}

/**
 * Makes an element. Strings among its children are text, with their hidden characters shown.
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Record<string, string>|string} attributes or just the class
 * @param {...(Child|Child[])} children
 * @returns {HTMLElementTagNameMap[Tag]}
 */
export function el(tag, attributes, ...children) {
	const node = document.createElement(tag);
	for (const [name, value] of Object.entries(typeof attributes === "string" ? { class: attributes } : attributes)) {
		if (value || name !== "class") node.setAttribute(name, value);
	}
	for (const child of children.flat()) {
		if (child) node.append(...(typeof child === "string" ? reveal(child) : [child]));
	}
	return node;
}

/** @param {string} label @param {(click: MouseEvent) => unknown} press @param {string} [kind] "primary" or "danger" */
export function button(label, press, kind = "") {
	const node = el("button", { type: "button", class: kind }, label);
	node.addEventListener("click", press);
	return node;
}

/** @param {string} title @param {...Child} more */
export function emptyState(title, ...more) {
	return el("div", "empty", el("h2", "", title), ...more);
}

/** @param {unknown} error */
export function problem(error) {
	return el("p", { class: "notice bad", role: "alert" }, error instanceof Error ? error.message : String(error));
}

/** @type {Record<string, string[]>} Any other word names a refusal or a failure. */
const TONES = {
	good: ["completed", "governed", "anchored", "consistent"],
	wait: ["pending", "awaiting-approval", "outcome-unknown", "unverified", "untrusted"],
	busy: ["approved", "allowed", "running"],
	calm: ["revoked", "expired", "aborted", "unfinished", "pruned"],
};

/** @param {string} word */
const toneOf = (word) => Object.keys(TONES).find((tone) => TONES[tone].includes(word)) ?? "bad";

/** @param {string|null} word a state, an outcome or a verification's status */
export function badge(word) {
	const shown = word === "pending" ? "awaiting-approval" : (word ?? "unfinished");
	return el("span", `badge ${toneOf(shown)}`, shown.replaceAll("-", " "));
}

/** @param {number|null} ms null if it was not measured */
export function duration(ms) {
	if (ms === null) return "–";
	if (ms > 0 && ms < 0.05) return "<0.1 ms";
	if (ms < 999.5) return `${Number(ms.toFixed(ms < 10 ? 1 : 0))} ms`;
	if (ms < 59950) return `${Number((ms / 1000).toFixed(ms < 10000 ? 1 : 0))} s`;
	const seconds = Math.round(ms / 1000);
	const minutes = Math.floor(seconds / 60);
	return minutes < 60 ? `${minutes} min ${seconds % 60} s` : `${Math.floor(minutes / 60)} h ${minutes % 60} min`;
}

/** @param {string|undefined} time in RFC 3339 */
export function when(time) {
	const text = time ? new Date(time).toLocaleString([], { dateStyle: "medium", timeStyle: "medium" }) : "";
	return el("time", { datetime: time ?? "" }, text.replace(/\s/g, " "));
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

/** @param {string} name such as firstChunkMs */
const words = (name) => name.replace(/[A-Z]/g, (c) => ` ${c.toLowerCase()}`).replace(/ ms$/, " (ms)");

/**
 * Lays fields out. Exact ones are the user's own, so their names and types are shown as they are.
 * @param {Field[]} fields
 * @param {boolean} [exact]
 * @param {boolean} [items] whether they are an array's, which must not pass for an object's
 * @returns {HTMLElement}
 */
function fieldList(fields, exact = true, items = false) {
	const rows = fields.map((field) => {
		const own = exact || ["content", "arguments", "attributes"].includes(field.name);
		const text = field.text ?? "";
		const listed = field.fields?.every((item) => item.kind === "string");
		let value;
		if (field.fields && !own && field.kind === "array" && listed) {
			value = el(
				"ul",
				"chips",
				field.fields.map((item) => el("li", "", item.text)),
			);
		} else if (field.fields) {
			value = fieldList(field.fields, own, field.kind === "array");
		} else if (field.kind === "json" && !own && text.length > MAX_UNFOLDED) {
			value = record(text);
		} else if (field.kind === "json" || (!own && /^([0-9a-f]{64}|[0-9A-Z]{26})$/.test(text))) {
			value = el("code", "literal", own || text !== "null" ? text : "–");
		} else {
			value = el("span", own ? "string quoted" : "string", text);
		}
		const block = field.kind === "object" || (field.fields && (own || !listed)) || /\n|.{90}/.test(text);
		const name = items
			? el("dt", "", `item ${field.name}`)
			: el("dt", exact ? "key" : "", exact ? field.name : words(field.name));
		return el("div", block ? "block" : "", name, el("dd", "", value));
	});
	return el("dl", "fields", rows);
}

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
 * Draws a trace's measurements. What was not measured is a dash.
 * @param {Summary} summary
 */
export function summaryCards(summary) {
	/** @type {[string, Child][]} */
	const cards = [
		["Outcome", badge(summary.outcome)],
		["Events", String(summary.events)],
		["Session creation", duration(summary.sessionCreateMs)],
		["First chunk", duration(summary.firstChunkMs)],
		["Total prompt", duration(summary.totalPromptMs)],
	];
	return el(
		"dl",
		"summary",
		cards.map(([name, value]) => el("div", "card", el("dt", "", name), el("dd", "", value))),
	);
}

/**
 * Fills a list a page at a time, and returns it with a button for more.
 * @template T
 * @param {HTMLElement} list @param {T[]} items @param {(item: T, index: number) => Node} draw
 */
export function paged(list, items, draw) {
	let shown = 0;
	const more = button("Show more", () => fill());
	const fill = () => {
		list.append(...items.slice(shown, shown + PAGE).map((item, i) => draw(item, shown + i)));
		shown += PAGE;
		more.hidden = shown >= items.length;
	};
	fill();
	return [list, more];
}

/** @param {Child[]} label @param {() => string} text called when it is first opened */
function disclosure(label, text) {
	const node = el("details", "", el("summary", "", label));
	node.addEventListener("toggle", () => node.append(el("pre", "raw", text())), { once: true });
	return node;
}

/** Draws JSON from a trace, folded if laying it out would hold up the page. An effect is never folded. */
function record(text = "") {
	if (text.length <= MAX_UNFOLDED) return el("pre", "raw", text);
	return disclosure([`${text.length.toLocaleString()} characters of JSON`], () => text);
}

/**
 * Draws a run's steps to scale. A bar is the time that led up to its step, and a step opens to its raw events.
 * @param {Step[]} steps
 */
export function timeline(steps) {
	const total = steps.reduce((most, step) => Math.max(most, step.offsetMs ?? 0), 0) || 1;
	const rows = paged(el("ol", ""), steps, (step, i) => {
		const to = step.offsetMs ?? 0;
		const from = Math.min(steps[i - 1]?.offsetMs ?? to, to);
		const failed = /refused|failed|closed|discarded/.test(step.type) || /^(failed|deny)$/.test(step.note ?? "");
		const tone = failed
			? "bad"
			: /grant|held|exceeded/.test(step.type)
				? "wait"
				: step.note === "completed"
					? "good"
					: "busy";
		const bar = el("span", `bar ${tone}`);
		bar.style.setProperty("--from", String(from / total));
		bar.style.setProperty("--span", String((to - from) / total));
		const note = [step.count > 1 && `×${step.count}`, step.note].filter(Boolean).join(" ");
		const label = [
			el("span", "step", el("code", "", step.type), " ", el("span", "muted", note)),
			el("span", "track", step.offsetMs !== null && bar),
			el("span", "offset", duration(step.offsetMs)),
		];
		return el(
			"li",
			"",
			disclosure(label, () => step.raw.join("\n")),
		);
	});
	return el("section", "card timeline", el("h2", "", "Timeline"), rows);
}

/**
 * Draws the sections of Inspect that apply to a run.
 * @param {Run} run
 */
function inspect(run) {
	/** @param {string} name @param {Child} body */
	const section = (name, body) => el("section", { class: "card", "data-section": name }, el("h2", "", name), body);
	const sections = (run.sections ?? []).map(({ name, fields, text }) => {
		const none = name === "policy" ? "There was no policy." : "Nothing was recorded.";
		if (fields) return section(name, fieldList(fields, false));
		return section(name, text === "{}" ? el("p", "muted", none) : record(text));
	});
	const raw = () => (run.steps ?? []).flatMap((step) => step.raw).join("\n");
	return el("div", "inspect", sections, section("trace", disclosure([`${run.summary.events} raw events`], raw)));
}

/** @param {Verification} verification */
function verdict({ status, detail }) {
	return el("p", `notice ${toneOf(status)}`, el("strong", "", status), " ", detail);
}

/**
 * Draws all of a run below its title.
 * @param {Run} run
 */
export function runView(run) {
	return el(
		"div",
		"stack",
		summaryCards(run.summary),
		verdict(run.verification),
		timeline(run.steps ?? []),
		inspect(run),
	);
}
