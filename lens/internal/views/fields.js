// Named values, laid out to be read. Field mirrors the Go type.

import { disclosure, el } from "./elements.js";

/** @typedef {{name: string, kind: "string"|"json"|"object"|"array", text?: string, fields?: Field[]}} Field */

const MAX_UNFOLDED = 10000;

/** @param {string} name such as firstChunkMs */
const words = (name) => name.replace(/[A-Z]/g, (c) => ` ${c.toLowerCase()}`).replace(/ ms$/, " (ms)");

/**
 * Lays fields out. Exact ones are the user's own, so their names and types are shown as they are.
 * @param {Field[]} fields
 * @param {boolean} [exact]
 * @param {boolean} [items] whether they are an array's, which must not pass for an object's
 * @returns {HTMLElement}
 */
export function fieldList(fields, exact = true, items = false) {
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

/** Draws JSON from a trace, folded if laying it out would hold up the page. An effect is never folded. */
export function record(text = "") {
	if (text.length <= MAX_UNFOLDED) return el("pre", "raw", text);
	return disclosure([`${text.length.toLocaleString()} characters of JSON`], () => text);
}
