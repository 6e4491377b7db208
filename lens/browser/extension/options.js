import { button, el, when } from "./elements.js";
import { faultOf } from "./port.js";
import { changeSettings, loadSettings, onSettings } from "./settings.js";
import { byID, failure, fill, host, labelled, modelBadge, picker, start, ticked } from "./surface.js";

/** @import { Child } from "./elements.js" */
/** @import { Settings } from "./settings.js" */
/** @import { Model, Status, Tool } from "./surface.js" */

const CAPTURE_MINUTES = 15;

/** @param {string} title @param {...(Child|Child[])} children */
const section = (title, ...children) => el("section", "card stack", el("h2", "", title), ...children);

/** @param {Model} model */
function provider(model) {
	const states = Object.entries(model.capabilities ?? {}).map(([kind, state]) => el("li", "", `${kind}: ${state}`));
	const name = el("p", "", el("strong", "", model.name), " ", modelBadge(model));
	return el("div", "provider", name, el("p", "muted", model.error?.message ?? model.model), el("ul", "chips", states));
}

/** @param {Tool} tool @param {Settings} settings */
function toolSwitch({ name, description }, { off }) {
	const box = el("input", { type: "checkbox", name });
	box.checked = !off.includes(name);
	box.addEventListener("change", () =>
		changeSettings((settings) => {
			settings.off = [...settings.off.filter((other) => other !== name), ...(box.checked ? [] : [name])];
		}),
	);
	return ticked(`${name.replace(/_$/, "")}: ${description}`, box);
}

async function drawSites() {
	const [{ origins = [] }, { capture }] = await Promise.all([chrome.permissions.getAll(), loadSettings()]);
	const rows = origins.map((pattern) => {
		const origin = URL.parse(pattern)?.origin ?? pattern;
		const on = Date.parse(capture[origin]) > Date.now();
		const until = () => new Date(Date.now() + (on ? 0 : CAPTURE_MINUTES * 60000)).toISOString();
		const toggle = () => changeSettings((settings) => Object.assign(settings.capture, { [origin]: until() }));
		return el(
			"li",
			"buttons",
			el("strong", "", origin),
			on && el("span", "badge bad", "capturing until ", when(capture[origin])),
			!pattern.includes("://*") && button(on ? "Stop capturing" : `Capture for ${CAPTURE_MINUTES} minutes`, toggle),
			button("Remove", () => chrome.permissions.remove({ origins: [pattern] }), "danger"),
		);
	});
	const about =
		"The trace holds sizes, timings and verdicts. While you capture a site, it holds prompts, arguments and answers too.";
	const none = el("p", "", "No site is allowed yet. Allow one from the side panel.");
	fill(
		byID("sites"),
		section("Sites and content capture", el("p", "muted", about), rows.length > 0 ? el("ul", "sites", rows) : none),
	);
}

function selfTest() {
	const [lines, ending] = [el("pre", "raw"), el("div", "")];
	lines.hidden = true;
	const run = button("Run the golden scenario", async () => {
		[run.disabled, lines.hidden] = [true, false];
		fill(lines);
		fill(ending);
		await host("self-test", {}, { update: (/** @type {string} */ line) => lines.append(`${line}\n`) }).then(
			() => fill(ending, el("p", "notice good", "The scenario succeeded.")),
			(error) => fill(ending, failure(faultOf(error))),
		);
		run.disabled = false;
	});
	const about = "Plays all four modes on the browser's own model, in a temporary store. It touches no page.";
	return section("Self-test", el("p", "muted", about), el("div", "buttons", run), lines, ending);
}

async function drawHost() {
	/** @type {[Status, Settings]} */
	const [status, settings] = await Promise.all([host("status"), loadSettings()]);
	const models = status.models.map(({ name }) => name);
	fill(
		byID("hosted"),
		el("p", "notice good", "The host is connected."),
		section("Model", labelled("Use", picker("model", models, settings.model)), status.models.map(provider)),
		section(
			"Policy",
			labelled("For page tools", picker("policy", status.policies, settings.policy)),
			labelled("For Govern", picker("filter", status.filters, settings.filter)),
		),
		section(
			"Tools",
			el(
				"div",
				"",
				status.tools.map((tool) => toolSwitch(tool, settings)),
			),
		),
		status.selfTest && selfTest(),
	);
}

onSettings(drawSites);
chrome.permissions.onAdded.addListener(drawSites);
chrome.permissions.onRemoved.addListener(drawSites);
setInterval(() => byID("sites").querySelector(".badge") && drawSites(), 30000);
drawSites();
const themes = picker("theme", ["system", "light", "dark"], (await loadSettings()).theme);
fill(byID("look"), section("Appearance", labelled("Theme", themes)));
start(() => drawHost().catch((error) => fill(byID("hosted"), failure(faultOf(error)))));
