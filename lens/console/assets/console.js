// The console's page: which view the address asks for.

import { ask, call, linked } from "./api.js";
import { tick } from "./card.js";
import { button, el, emptyState, problem } from "./elements.js";
import { alike, cardOf, follow, inbox } from "./inbox.js";
import { fileView, heading, listenToKeys, present, REFRESH_MS, route, runList, runPage } from "./observatory.js";

/** @typedef {{run: import("./run.js").Run, request?: import("./inbox.js").Item}} StoredRun */

const UNFINISHED = [null, "awaiting-approval", "approved", "allowed", "running", "outcome-unknown"];

/** @type {{name: string, runs: import("./run.js").Run[]}|undefined} */
let opened;
let state = "";
let visit = 0;

/**
 * Runs what a button asked for, and shows under the heading why it failed.
 * @param {() => Promise<unknown>} work
 */
async function attempt(work) {
	document.querySelector(".heading + [role=alert]")?.remove();
	await work().catch((error) => document.querySelector(".heading")?.after(problem(error)));
}

/** @param {string} label @param {string} run none for all */
function exportButton(label, run) {
	return button(label, () =>
		attempt(async () => {
			const href = URL.createObjectURL(await (await call(`export?run=${run}`)).blob());
			el("a", { href, download: `${run || "trace"}.jsonl` }).click();
			setTimeout(() => URL.revokeObjectURL(href), 60000);
		}),
	);
}

/** @param {File|undefined} file */
function openFile(file) {
	if (!file) return;
	attempt(async () => {
		const runs = await ask("open", file).catch((error) => Promise.reject(new Error(`${file.name}: ${error.message}`)));
		opened = { name: file.name, runs };
		if (location.hash === "#/file") show();
		location.hash = "#/file";
	});
}

function observatory() {
	const picker = el("input", { type: "file", hidden: "" });
	picker.addEventListener("change", () => {
		openFile(picker.files?.[0]);
		picker.value = "";
	});
	const open = button("Open trace", () => picker.click());
	const hint = "Each call, answer and judgement is recorded here. You can also drop a trace file on this page.";
	return el(
		"div",
		"stack",
		heading("Observatory", el("div", "buttons", button("Refresh", show), open, picker, exportButton("Export all", ""))),
		runList((query) => ask(`runs?${query}`), "#/runs", hint, true),
	);
}

/**
 * Shows a stored run, and follows it until it ends.
 * @param {string} id
 */
async function showRun(id) {
	const mine = visit;
	/** @type {HTMLElement|undefined} */
	let page;
	/** @type {HTMLElement|undefined} */
	let card;
	/** @type {import("./inbox.js").Item|undefined} */
	let drawn;
	let events = 0;
	const draw = async () => {
		/** @type {StoredRun} */
		const { run, request } = await ask(`runs/${id}`);
		if (mine !== visit) return false;
		if (run.summary.events > events) {
			events = run.summary.events;
			const active = document.activeElement;
			const focused = active instanceof HTMLElement && card?.contains(active);
			// A host that asks again adds events, which must not wipe a half-typed edit.
			if (!alike(drawn, request)) card = request && cardOf(request, draw);
			drawn = request;
			card?.querySelector(`footer a[href="#/runs/${run.id}"]`)?.remove();
			const next = runPage(run, "#/runs", exportButton("Export", run.id), card);
			if (page) page.replaceWith(next);
			else present(next);
			if (focused) (active.isConnected ? active : card)?.focus({ preventScroll: true });
			page = next;
		}
		return UNFINISHED.includes(run.summary.outcome);
	};
	try {
		for (let open = await draw(); open; open = await draw().catch(() => mine === visit)) {
			await new Promise((resume) => setTimeout(resume, REFRESH_MS));
		}
	} catch (error) {
		const back = el("p", "", el("a", { href: "#/runs" }, "← Runs"));
		if (mine === visit) present(el("div", "stack", back, heading("This run cannot be shown"), problem(error)));
	}
}

function show() {
	visit++;
	const [place, id] = route().path;
	const inInbox = place !== "runs" && place !== "file";
	document.getElementById("to-inbox")?.setAttribute("aria-current", inInbox ? "page" : "false");
	document.getElementById("to-runs")?.setAttribute("aria-current", inInbox ? "false" : "page");
	if (state === "locked") {
		const how = el(
			"p",
			"",
			"It holds a secret, and is new each time that ",
			el("code", "", "ailens serve"),
			" starts.",
		);
		present(el("div", "stack narrow", heading("Locked"), emptyState("Open the link that the console printed", how)));
	} else if (inInbox) {
		present(inbox);
		tick(inbox);
	} else if (place === "file" && opened) {
		present(fileView(opened.name, opened.runs, "#/file"));
	} else if (place === "runs" && id) {
		showRun(id);
	} else {
		present(observatory());
	}
}

listenToKeys();
addEventListener("hashchange", () => (linked() ? location.reload() : show()));
addEventListener("dragover", (event) => event.dataTransfer?.types.includes("Files") && event.preventDefault());
addEventListener("drop", (event) => {
	if (!event.dataTransfer?.files.length) return;
	event.preventDefault();
	openFile(event.dataTransfer.files[0]);
});
setInterval(() => tick(document), 1000);
follow((next) => {
	if (next === state) return;
	const redraw = state === "" || next === "locked";
	state = next;
	Object.assign(document.getElementById("link") ?? {}, { textContent: next, className: next });
	if (redraw) show();
});
