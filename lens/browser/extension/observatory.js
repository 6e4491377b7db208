// The DevTools panel, bound to the inspected tab.

import { Assistant } from "./chat.js";
import { button, el, emptyState } from "./elements.js";
import { faultOf } from "./port.js";
import { summaryCards, timeline } from "./run.js";
import { byID, failure, fill, host, labelled, select, start } from "./surface.js";

/** @import { Step, Summary } from "./run.js" */
/** @import { Model, Status } from "./surface.js" */
/** @typedef {{steps: Step[]|null, summary: Summary, earlier: number, verified: boolean}} Observation */

const tab = chrome.devtools.inspectedWindow.tabId;
const text = /** @type {HTMLTextAreaElement} */ (byID("prompt"));
const file = /** @type {HTMLInputElement} */ (byID("file"));
/** @type {AbortController|undefined} */
let running;
/** @type {Observation|undefined} */
let live;
let replaying = false;

/** @param {Observation} seen */
function draw({ steps, summary, earlier }) {
	fill(
		byID("trace"),
		summaryCards(summary),
		earlier > 0 && el("p", "muted", `${earlier} earlier events are not shown. An export has them.`),
		steps ? timeline(steps) : emptyState("No events yet", el("p", "", "Run a prompt, or use the Lens on this tab.")),
	);
}

/** @param {Model} model */
function describe({ capabilities, model }) {
	const state = capabilities?.prompt ?? "unknown";
	const tone = state === "available" ? "good" : state.startsWith("download") ? "wait" : "bad";
	const exposed = state !== "absent";
	fill(
		byID("api"),
		el("span", `badge ${exposed ? "good" : "bad"}`, exposed ? "API exposed" : "API absent"),
		exposed && el("span", `badge ${tone}`, state),
		el("span", "muted", model),
	);
}

/** Does one thing at a time, and shows how it ended. @param {(signal: AbortSignal) => Promise<unknown>} work */
async function attempt(work) {
	if (running) return;
	running = new AbortController();
	byID("observatory").ariaBusy = "true";
	fill(byID("ending"));
	await work(running.signal).catch((error) => fill(byID("ending"), failure(faultOf(error))));
	running = undefined;
	byID("observatory").ariaBusy = null;
}

/** @param {string} step */
const probe = (step) =>
	attempt(async (signal) => {
		goLive();
		fill(byID("answer"));
		const progress = /** @type {HTMLProgressElement} */ (byID("progress"));
		/** @param {string|number} piece of the answer, or how much has been downloaded */
		const update = (piece) => {
			if (typeof piece === "string") byID("answer").append(piece);
			else Object.assign(progress, { hidden: false, value: piece });
		};
		progress.hidden = true;
		describe(await host("probe", { tab, step, text: step === "prompt" ? text.value : "" }, { signal, update }));
	});

function goLive() {
	replaying = false;
	fill(byID("replaying"));
	if (live) draw(live);
}

async function save() {
	/** @type {string} */
	const lines = await host("trace.export", { tab });
	const href = URL.createObjectURL(new Blob([lines], { type: "application/jsonl" }));
	el("a", { href, download: "ailens-trace.jsonl" }).click();
	setTimeout(() => URL.revokeObjectURL(href), 60000);
}

async function replay() {
	const [chosen] = file.files ?? [];
	if (!chosen) return;
	if (chosen.size > 32 << 20) throw new Error('The file is over the limit of 32 MiB. Use "ailens trace inspect".');
	/** @type {Observation} */
	const seen = await host("trace.replay", { file: await chosen.text() }).finally(() =>
		Object.assign(file, { value: "" }),
	);
	const what = `Replaying ${chosen.name}. ${seen.verified ? "Its chain is unbroken." : "It has no chain to check."} `;
	replaying = true;
	fill(byID("replaying"), el("p", "notice busy", what, button("Back to live", goLive, "link")));
	draw(seen);
}

for (const [id, press] of Object.entries({
	inspect: () => probe("inspect"),
	session: () => probe("session"),
	run: () => probe("prompt"),
	stop: () => running?.abort(),
	clear: () => attempt(() => host("trace.clear", { tab }).then(goLive)),
	export: () => attempt(save),
	replay: () => file.click(),
})) {
	byID(id).addEventListener("click", press);
}
file.addEventListener("change", () => attempt(replay));

// Run in the inspected page. It is the person's own selection, and the host leaves out what is secret. It cannot tell
// a text field from a password that is being shown, so the value of neither is sent.
const SELECTED = `$0 instanceof Element ? {
	selector: $0.localName + ($0.id ? "#" + $0.id : "") + [...$0.classList].map((name) => "." + name).join(""),
	text: ($0.innerText ?? "").slice(0, 20000),
	attributes: Object.fromEntries([...$0.attributes].filter(({ name }) => name !== "value" || $0.type !== "text").map(({ name, value }) => [name, value.slice(0, 500)])),
	styles: Object.fromEntries(["display", "position", "width", "height", "margin", "padding", "color",
		"background-color", "font", "overflow", "z-index"].map((name) => [name, getComputedStyle($0).getPropertyValue(name)])),
} : null`;

const about = select(["the page", "the selected element"]);
/** @type {chrome.devtools.network.Request[]} */
const requests = [];
// DevTools does not tell an extension which request is selected, so they are offered here.
chrome.devtools.network.onRequestFinished.addListener((entry) => {
	if (requests.length === 200) return;
	const label = `${entry.request.method} ${entry.request.url.split(/[?#]/)[0].slice(0, 100)}`;
	about.add(new Option(label, String(requests.push(entry) - 1)));
});
chrome.devtools.network.onNavigated.addListener(() => {
	requests.length = 0;
	about.length = 2;
});

async function subject() {
	if (about.selectedIndex === 1) {
		const element = await new Promise((resolve) =>
			chrome.devtools.inspectedWindow.eval(SELECTED, (...[value]) => resolve(value)),
		);
		if (!element) throw new Error("Select an element in the Elements panel first.");
		return { tab, element };
	}
	const entry = requests[Number(about.value)];
	if (!entry) return { tab };
	/** @param {{name: string, value: string}[]} list */
	const header = (list) => Object.fromEntries(list.map(({ name, value }) => [name, [value]]));
	const { request, response, time: durationMs } = entry;
	const sent = { method: request.method, url: request.url, header: header(request.headers) };
	return { tab, request: { ...sent, status: response.status, responseHeader: header(response.headers), durationMs } };
}

about.id = "about";
byID("terminal").append(labelled("Ask about", about), new Assistant("devtoolsChat", subject).node);

start(async () => {
	/** @param {Observation} seen */
	const update = (seen) => {
		live = seen;
		if (!replaying) draw(seen);
	};
	host("observe", { tab }, { update }).catch(() => {}); // until the host goes, which start shows
	attempt(async () => describe(/** @type {Status} */ (await host("status")).models[0]));
});
