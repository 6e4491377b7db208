// What every view is made of. Views are functions from data and callbacks to DOM nodes, which fetch nothing and keep no
// state. Every string becomes a text node.

/** @typedef {Node|string|false|null|undefined} Child */

// What draws nothing, passes for a space or reorders its neighbours, in stretches of one character.
export const HIDDEN =
	/(?![\n\t ])([\p{C}\p{Z}\p{Default_Ignorable_Code_Point}\p{Variation_Selector}\u2800])\1{0,999}/gu;
// A number after right-to-left text joins it, so that "100 200" would be drawn as "200 100".
const RTL = String.raw`\u0590-\u08ff\ufb1d-\ufdff\ufe70-\ufefc\u{10800}-\u{10fff}\u{1e800}-\u{1efff}`;
const MISLEADING = new RegExp(String.raw`${HIDDEN.source}|(?=\d)(?<=[${RTL}][^${RTL}\p{L}\d\n]*)`, "gu");
const MAX_MARKS = 2000;
const PAGE = 200;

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
export const toneOf = (word) => Object.keys(TONES).find((tone) => TONES[tone].includes(word)) ?? "bad";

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
export function disclosure(label, text) {
	const node = el("details", "", el("summary", "", label));
	node.addEventListener("toggle", () => node.append(el("pre", "raw", text())), { once: true });
	return node;
}
