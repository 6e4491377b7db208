// The list of runs and a run's page, for the store, an opened file or a report.

import { badge, button, duration, el, emptyState, problem, when } from "./elements.js";
import { runView } from "./run.js";

/**
 * @typedef {import("./run.js").Row & {verification?: import("./run.js").Verification}} ListedRun
 * @typedef {import("./run.js").Run} WholeRun
 * @typedef {import("./elements.js").Child} Part
 * @typedef {{rows: ListedRun[]|null, searched: number, newest?: string, next?: string}} RunPage
 * @typedef {(query: URLSearchParams) => Promise<RunPage>} Lister
 */

const MODES = ["act", "understand", "explore", "govern"];
const OUTCOMES = (
	"awaiting-approval approved allowed running completed governed failed aborted outcome-unknown not-admitted " +
	"policy-denied policy-error rejected revoked expired tool-changed digest-mismatch too-many-requests " +
	"unknown-request worker-unavailable pruned"
).split(" ");
const SCREENFUL = 50;
const PAGES_UNASKED = 40;
const MOST_FOLLOWED = 1000;
export const REFRESH_MS = 2000;

/** Returns the parts of the address after "#/", and its query. */
export function route() {
	const [path, query] = location.hash.slice(2).split("?");
	return { path: path.split("/"), query: new URLSearchParams(query) };
}

/** @param {string} title @param {...Part} beside */
export function heading(title, ...beside) {
	return el("div", "heading", el("h1", { tabindex: "-1" }, title), ...beside);
}

/**
 * Makes a view the page, and moves the keyboard to its heading.
 * @param {HTMLElement} view
 */
export function present(view) {
	document.querySelector("main")?.replaceChildren(view);
	view.querySelector("h1")?.focus({ preventScroll: true });
	scrollTo(0, 0);
}

/** Has j and k move among cards or runs, and / go to the search. No single key answers a request. */
export function listenToKeys() {
	document.addEventListener("keydown", (event) => {
		const at = document.activeElement;
		if (event.ctrlKey || event.metaKey || event.altKey || at?.matches("input, textarea, select")) return;
		const stops = [...document.querySelectorAll(".approval, .runs a")];
		const here = stops.findIndex((stop) => stop.contains(at));
		const to = { j: stops[here + 1], k: stops[here - 1], "/": document.querySelector("[type=search]") }[event.key];
		if (to instanceof HTMLElement) {
			event.preventDefault();
			to.focus();
		}
	});
}

/**
 * Lists runs that are all in memory.
 * @param {WholeRun[]} runs
 * @returns {Lister}
 */
function listOf(runs) {
	return async (query) => {
		const text = (query.get("q") ?? "").trim().toLowerCase();
		const found = runs.filter(
			({ id, mode, title, actor, origin, summary }) =>
				(query.get("mode") || mode) === mode &&
				(query.get("outcome") || summary.outcome) === summary.outcome &&
				[id, title, actor, origin].join("\n").toLowerCase().includes(text),
		);
		const from = Number(query.get("before"));
		const rows = found.slice(from, from + SCREENFUL);
		return { rows, searched: 0, next: from + SCREENFUL < found.length ? `${from + SCREENFUL}` : undefined };
	};
}

/** @param {string} name @param {string} label @param {string[]} values @param {URLSearchParams} query */
function choice(name, label, values, query) {
	const options = values.map((value) => el("option", { value }, value.replaceAll("-", " ")));
	const node = el("select", { name, "aria-label": name }, el("option", { value: "" }, label), options);
	node.value = query.get(name) ?? "";
	return node;
}

/** @param {ListedRun} row @param {string} base */
function runLine(row, base) {
	const link = el(
		"a",
		{ href: `${base}/${encodeURIComponent(row.id)}` },
		el("span", "mode", row.mode),
		el("span", "what", el("strong", "", row.title), " ", el("span", "muted", whose(row))),
		el("span", "outcome", badge(row.summary.outcome), untrusted(row) && badge("untrusted")),
		el("span", "took", duration(row.durationMs)),
		when(row.summary.started),
	);
	return el("li", { "data-id": row.id, "data-events": String(row.summary.events) }, link);
}

/** @param {ListedRun} row */
const untrusted = (row) => row.verification?.status === "untrusted";

/** @param {ListedRun} row */
const whose = (row) => [row.actor, row.origin].filter(Boolean).join(" · ");

/**
 * Brings the top of a list up to date with the first page. Lines that are as they were stay, with their focus.
 * @param {HTMLElement} list @param {RunPage} page @param {string} base
 */
function merge(list, { rows, next = "" }, base) {
	const lines = /** @type {HTMLElement[]} */ ([...list.children]);
	const covered = new Map(lines.filter(({ dataset }) => `${dataset.id}` >= next).map((li) => [li.dataset.id, li]));
	/** @type {HTMLElement|undefined} */
	let above;
	for (const row of rows ?? []) {
		const old = covered.get(row.id);
		const line = old?.dataset.events === String(row.summary.events) ? old : runLine(row, base);
		if (line === old) covered.delete(row.id);
		else if (above) above.after(line);
		else list.prepend(line);
		if (line !== old && old?.contains(document.activeElement)) line.querySelector("a")?.focus({ preventScroll: true });
		above = line;
	}
	for (const line of covered.values()) line.remove();
}

/**
 * Draws the runs that pass some filters. Taking the node out of the page ends its search, and its following.
 * @param {Lister} list @param {URLSearchParams} filters @param {string} base @param {string} hint @param {boolean} live
 */
function matches(list, filters, base, hint, live) {
	const [title, advice] = filters.size > 0 ? ["No run matches", "Try fewer filters."] : ["No runs yet", hint];
	const [rows, none] = [el("ol", "card runs"), emptyState(title, el("p", "", advice))];
	const status = el("p", { class: "muted", role: "status" });
	const more = button("Older runs", () => load());
	const foot = el("div", "buttons", more, status);
	const node = el("div", "stack", rows, none, foot);
	rows.hidden = none.hidden = true;
	let searched = 0;
	let before = "";

	const tally = () => {
		const count = rows.childElementCount;
		rows.hidden = count === 0;
		none.hidden = count > 0 || before !== "";
		const shown = `${count.toLocaleString()} ${count === 1 ? "run" : "runs"}`;
		const partial = filters.size > 0 && before && searched > count;
		const text = none.hidden ? shown + (partial ? ` among the latest ${searched.toLocaleString()}` : "") : "";
		if (status.textContent !== text) status.textContent = text; // which a screen reader would say again
	};
	const follow = async (newest = "") => {
		for (;;) {
			await new Promise((resume) => setTimeout(resume, REFRESH_MS));
			const page = node.isConnected && !document.hidden ? await list(filters).catch(() => undefined) : undefined;
			if (!node.isConnected) return;
			if (!page) continue;
			if ((page.next ?? "") > newest || rows.childElementCount > MOST_FOLLOWED) {
				return node.prepend(el("p", "notice calm", "The list has too many runs to follow. Refresh to see the newest."));
			}
			merge(rows, page, base);
			newest = page.newest ?? newest;
			tally();
		}
	};
	const load = async () => {
		const had = rows.childElementCount;
		more.hidden = true;
		try {
			// A rare filter takes many pages. Each shows as it comes.
			for (let pages = 0; pages < PAGES_UNASKED && rows.childElementCount - had < SCREENFUL; pages++) {
				const page = await list(new URLSearchParams([...filters, ["before", before]]));
				if (!node.isConnected) return;
				if (live && !before) follow(page.newest);
				// A line that has stopped matching lets an older one onto the first page.
				const last = rows.lastElementChild?.getAttribute("data-id");
				const older = (page.rows ?? []).filter(({ id }) => !live || !last || id < last);
				rows.append(...older.map((row) => runLine(row, base)));
				[before, searched] = [page.next ?? "", searched + page.searched];
				tally();
				if (!before) break;
			}
			more.hidden = !before;
			if (had > 0) rows.children[had]?.querySelector("a")?.focus({ preventScroll: true });
		} catch (error) {
			foot.replaceWith(problem(error));
		}
	};
	load();
	return node;
}

/**
 * Draws the filters and the runs. The filters are kept in the address, so Back returns to them.
 * @param {Lister} list
 * @param {string} base the address of this list
 * @param {string} hint what to say if there are no runs at all
 * @param {boolean} [live] whether runs come and change
 */
export function runList(list, base, hint, live = false) {
	const { query } = route();
	const label = "Tool, actor, origin or id";
	const search = el("input", { type: "search", name: "q", placeholder: label, "aria-label": label });
	search.value = query.get("q") ?? "";
	const fields = [search, choice("mode", "Any mode", MODES, query), choice("outcome", "Any outcome", OUTCOMES, query)];
	const form = el("form", { class: "filters", role: "search" }, fields);
	const results = el("div", "");

	const refresh = () => {
		const filters = new URLSearchParams(fields.filter((f) => f.value).map((f) => [f.name, f.value]));
		if (form.isConnected) history.replaceState(null, "", filters.size > 0 ? `${base}?${filters}` : base);
		results.replaceChildren(matches(list, filters, base, hint, live));
	};
	let typing = 0;
	form.addEventListener("input", () => {
		clearTimeout(typing);
		typing = setTimeout(refresh, 150);
	});
	form.addEventListener("submit", (event) => event.preventDefault());
	refresh();
	return el("div", "stack", form, results);
}

/**
 * @param {WholeRun} run
 * @param {string} base the address of its list
 * @param {Part} [tools] what stands beside the title
 * @param {Part} [request] its approval card
 */
export function runPage(run, base, tools, request) {
	const facts = [run.mode, whose(run), run.durationMs !== null && duration(run.durationMs)].filter(Boolean).join(" · ");
	return el(
		"div",
		"stack",
		el("p", "", el("a", { href: base }, "← Runs")),
		el(
			"div",
			"",
			heading(run.title, tools),
			el("p", "muted", `${facts} · `, when(run.summary.started), " · ", el("code", "", run.id)),
		),
		request,
		runView(run),
	);
}

/**
 * Draws what the address asks for of a file's runs.
 * @param {string} name @param {WholeRun[]} runs @param {string} base
 */
export function fileView(name, runs, base) {
	const run = runs.find(({ id }) => encodeURIComponent(id) === route().path[1]);
	if (run) return runPage(run, base);
	const note = runs.length > 0 && fileVerdict(runs);
	return el("div", "stack", heading(name), note, runList(listOf(runs), base, "The trace holds no events."));
}

/** @param {WholeRun[]} runs */
function fileVerdict(runs) {
	if (runs.some(({ verification }) => verification.status === "unverified")) {
		return el("p", "notice wait", "Unverified: a bare array of events has no chain to check.");
	}
	const doubts = runs.filter(untrusted).length;
	if (doubts === 0) return el("p", "notice good", "The trace is whole, and each of its runs is consistent.");
	const doubt = `${doubts.toLocaleString()} of its runs used an approval from a key that is not trusted here`;
	return el("p", "notice wait", `The trace is whole, but ${doubt}.`);
}
