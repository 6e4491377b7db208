// The side panel's four modes.

import { approvalCard } from "./card.js";
import { badge, button, el, paged } from "./elements.js";
import { faultOf } from "./port.js";
import { awaitAnswer, failure, fill, host, inspector, labelled, select, ticked } from "./surface.js";

/** @import { Card } from "./card.js" */
/** @import { Run } from "./run.js" */
/** @import { Fault } from "./port.js" */
/** @import { Tool } from "./surface.js" */
/**
 * @typedef {{tab: number, document: string, url: string, title: string, origin: string, webMCP: boolean, corpus: boolean,
 *   tools: Tool[]|null, leftOut?: Fault, capturing?: string, waiting: Card[]}} Page
 * @typedef {{status: string, selection?: string, result?: string, notes?: string[], card?: Card, run?: Run,
 *   evidence?: {sourceId: string, section: string, content: string, position: {line: number}}[], error?: Fault}} View
 * @typedef {{level: string, kind: string, src?: string, limitations: string[],
 *   presentation: {item: string, action: string}}} Judged
 * @typedef {{node: HTMLElement, refresh?: (page: Page) => void}} Mode
 */

export const COMMANDS = ["summarize", "explain", "translate", "compare", "extract-claims", "challenge-claim"];

/** A tool's text, such as a snapshot, reads better without its quotes. @param {string} result */
function plain(result) {
	try {
		return result.startsWith('"') ? String(JSON.parse(result)) : result;
	} catch {
		return result;
	}
}

/** Where a mode shows its one run. */
class Output {
	node = el("div", { class: "output stack", "aria-live": "polite" });
	#running = new AbortController();

	/** @param {(signal: AbortSignal, body: HTMLElement) => Promise<unknown>} work */
	async run(work) {
		this.#running.abort();
		const running = new AbortController();
		this.#running = running;
		const body = el("div", "stack");
		const stop = el(
			"div",
			"buttons small",
			button("Stop", () => running.abort(), "danger"),
		);
		fill(this.node, body, stop);
		await work(running.signal, body).catch((error) => body.append(failure(faultOf(error)) ?? ""));
		stop.remove();
		body.classList.add("ended");
	}

	/** @param {string} method @param {object} params */
	stream(method, params) {
		return this.run(async (signal, body) => {
			const answer = el("p", "answer");
			fill(body, answer);
			/** @type {View} */
			const view = await host(method, params, { signal, update: (/** @type {string} */ text) => answer.append(text) });
			const sources = view.evidence?.map(({ sourceId, section, position, content }, i) =>
				el("blockquote", "card", el("p", "muted", `[${i + 1}] ${sourceId}, line ${position.line} ${section}`), content),
			);
			fill(
				body,
				view.selection && el("blockquote", "selection muted", view.selection),
				el("p", "answer", view.result),
				failure(view.error),
				view.notes?.map((note) => el("p", "notice wait", note)),
				sources ?? (method === "explore" && !view.result && !view.error && el("p", "muted", "No evidence was found.")),
				inspector(view.run),
			);
		});
	}
}

/** @param {() => unknown} submit @param {...HTMLElement} children */
function form(submit, ...children) {
	const node = el("form", "stack", ...children);
	node.addEventListener("submit", (event) => {
		event.preventDefault();
		submit();
	});
	return node;
}

/** @param {string} promise @param {...HTMLElement} children */
const frame = (promise, ...children) => el("div", "stack", el("p", "promise", promise), ...children);

/** @param {() => number} tab */
export function understand(tab) {
	const output = new Output();
	const command = select(COMMANDS);
	const language = el("input", { type: "text", value: "English" });
	const into = labelled("Into", language);
	into.hidden = true;
	command.addEventListener("change", () => {
		into.hidden = command.value !== "translate";
	});
	/** @param {string} name @param {string} [to] */
	const run = (name, to) => output.stream("understand", { tab: tab(), command: name, language: to || language.value });
	const controls = form(
		() => run(command.value),
		labelled("Task", command),
		into,
		el("button", "primary", "Understand"),
	);
	return { run, node: frame("Reads your selection, or else the page. It changes nothing.", controls, output.node) };
}

/** @param {() => number} tab @returns {Mode} */
export function explore(tab) {
	const output = new Output();
	const question = el("input", { type: "search", placeholder: "Empty means your selection" });
	const [corpus, answer] = [el("input", { type: "checkbox" }), el("input", { type: "checkbox", checked: "" })];
	const where = ticked("Search my files, not the page", corpus);
	const run = () =>
		output.stream("explore", {
			tab: tab(),
			question: question.value,
			corpus: corpus.checked,
			evidenceOnly: !answer.checked,
		});
	const controls = form(
		run,
		labelled("Question", question),
		where,
		ticked("Have the model answer", answer),
		el("button", "primary", "Explore"),
	);
	return {
		node: frame("Finds evidence, and answers from that alone.", controls, output.node),
		refresh(page) {
			where.hidden = !page.corpus;
		},
	};
}

/** @param {() => number} tab @returns {Mode} */
export function govern(tab) {
	const output = el("div", { class: "output stack", "aria-live": "polite" });
	let shown = "";
	let round = 0;
	/** @param {unknown} error */
	const fail = (error) => output.prepend(failure(faultOf(error)) ?? "");
	const apply = () => {
		const mine = ++round;
		/** @type {Map<string, Judged>} */
		const all = new Map();
		/** @param {{items: Judged[], run: Run}} report */
		const update = ({ items, run }) => {
			if (mine !== round) return;
			for (const item of items) all.set(item.presentation.item, item);
			const changed = [...all.values()].filter(({ presentation }) => presentation.action !== "show");
			const unread = [...all.values()].filter(({ limitations }) => limitations.includes("image-not-read")).length;
			const rows = paged(el("ul", "judged"), changed, ({ presentation, level, kind, src, limitations }) =>
				el(
					"li",
					"card",
					el("p", "", el("span", "badge wait", presentation.action), " ", el("strong", "", level), ` ${kind}`),
					src && el("p", "muted", src),
					el(
						"ul",
						"chips",
						limitations.map((limitation) => el("li", "", limitation)),
					),
				),
			);
			const count = `${all.size} judged, ${changed.length} changed. New content is judged as it comes.`;
			const gap = unread > 0 && el("p", "notice wait", `Images whose files could not be read: ${unread}.`);
			const partly = all.get("page")?.limitations.includes("partly-unreadable");
			const doubt = partly && el("p", "notice wait", "Some of what the page declares could not be read.");
			const scope = el("p", "muted", "Frames, shadow trees and backgrounds are not judged.");
			fill(output, el("p", "count", count), scope, doubt, gap, rows, inspector(run));
		};
		fill(output, el("p", "muted", "Judging…"));
		host("govern", { tab: tab() }, { update }).catch((error) => mine === round && fail(error));
	};
	const undo = () => {
		round++;
		host("govern.undo", { tab: tab() }).then(
			(count) => fill(output, el("p", "notice good", `Undone. Items restored: ${count}.`)),
			fail,
		);
	};
	const controls = el("div", "buttons", button("Govern this page", apply, "primary"), button("Undo", undo));
	return {
		node: frame(
			"Hides, blurs or labels AI-made content, by your policy. Unknown never means human-made.",
			controls,
			output,
		),
		refresh({ document }) {
			if (shown && shown !== document && ++round) fill(output);
			shown = document;
		},
	};
}

/** @param {() => number} tab @returns {Mode} */
export function act(tab) {
	const output = el("div", { class: "output stack", "aria-live": "polite" });
	const tool = select([]);
	const args = el("textarea", { rows: "2", spellcheck: "false" });
	const [about, notes] = [el("p", "muted"), el("div", "")];
	/** @type {Tool[]} */
	let tools = [];
	/** @type {Set<string>} The requests that have a card here. */
	const following = new Set();

	const choose = () => {
		const { description, schema } = tools.find(({ name }) => name === tool.value) ?? {};
		const blank = (/** @type {string} */ name) =>
			/integer|number/.test(`${schema?.properties?.[name]?.type}`) ? 0 : "";
		args.value = JSON.stringify(Object.fromEntries((schema?.required ?? []).map((name) => [name, blank(name)])));
		fill(about, description);
	};
	tool.addEventListener("change", choose);

	/** @param {() => Promise<View>} begin */
	const follow = async (begin) => {
		const [on, body] = [tab(), el("div", "call stack", el("p", "muted", "Working…"))];
		output.prepend(body);
		for (const old of [...output.querySelectorAll(".call.ended")].slice(9)) old.remove();
		let id = "";
		try {
			let view = await begin();
			if (view.card && following.has(view.card.id)) return body.remove();
			while (view.card && view.status === "awaiting-approval") {
				id = view.card.id;
				following.add(id);
				await awaitAnswer(body, view.card);
				view = await host("resume", { tab: on, request: id });
			}
			fill(
				body,
				view.card ? approvalCard(view.card) : el("p", "", badge(view.status), " ", view.run?.title),
				failure(view.error) ?? el("pre", "raw result", plain(view.result ?? "")),
				inspector(view.run),
			);
		} catch (error) {
			fill(body, failure(faultOf(error)));
		}
		following.delete(id);
		body.classList.add("ended");
	};
	// The arguments go as they were typed, for admission to judge.
	const call = () => `{"name": ${JSON.stringify(tool.value)}, "arguments": ${args.value.trim() || "{}"}}`;
	const propose = () => follow(() => host("act", { tab: tab(), call: call() }));
	const controls = form(
		propose,
		labelled("Tool", tool),
		about,
		labelled("Arguments", args),
		el("button", "primary", "Propose"),
	);
	return {
		node: frame("Proposes a call. Policy decides, and you approve the exact effect.", controls, notes, output),
		refresh(page) {
			const chosen = tool.value;
			tools = page.tools ?? [];
			tool.replaceChildren(...select(tools.map(({ name }) => name)).options);
			tool.value = tools.find(({ name }) => name === (chosen || "snapshot"))?.name ?? tools[0]?.name;
			if (tool.value !== chosen) choose();
			fill(
				notes,
				!page.webMCP && el("p", "muted", "WebMCP is off here, so the page offers no tools of its own."),
				page.leftOut && el("p", "notice wait", `Some of the page's tools were left out: ${page.leftOut.message}`),
			);
			for (const card of page.waiting) {
				const chatting = card.facts?.some(({ text }) => text?.startsWith("conversation="));
				if (!chatting && !following.has(card.id)) follow(async () => ({ status: "awaiting-approval", card }));
			}
		},
	};
}
