// A run of a trace: its measurements, its timeline and what it recorded. The types mirror those in run.go.

import { badge, disclosure, duration, el, paged, toneOf } from "./elements.js";
import { fieldList, record } from "./fields.js";

/** @import { Child } from "./elements.js" */
/** @import { Field } from "./fields.js" */

/**
 * @typedef {{events: number, started?: string, outcome: string|null,
 *   sessionCreateMs: number|null, firstChunkMs: number|null, totalPromptMs: number|null}} Summary
 * @typedef {{id: string, mode: string, title: string, actor?: string, origin?: string, durationMs: number|null,
 *   summary: Summary}} Row
 * @typedef {{type: string, offsetMs: number|null, count: number, note?: string, raw: string[]}} Step
 * @typedef {{status: string, detail: string}} Verification
 * @typedef {Row & {verification: Verification, sections: Field[]|null, steps: Step[]|null}} Run
 */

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
