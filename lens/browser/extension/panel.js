// The side panel, on whichever tab of its window is active.

import { Assistant } from "./chat.js";
import { button, el, emptyState, when } from "./elements.js";
import { act, COMMANDS, explore, govern, understand } from "./modes.js";
import { changeSettings, loadSettings, onSettings } from "./settings.js";
import { byID, fill, host, modelBadge, picker, siteOffer, start } from "./surface.js";

/** @import { Mode, Page } from "./modes.js" */
/** @import { Settings } from "./settings.js" */
/** @import { Status } from "./surface.js" */

const { id: windowId } = await chrome.windows.getCurrent();
let tab = -1;
let looks = 0;

const reader = understand(() => tab);
/** @param {string} name */
const command = (name) => ({
	help: name === "translate" ? "into a language" : "on the selection",
	run: (/** @type {string} */ rest) => {
		show("understand");
		reader.run(name, rest);
	},
});
/** @type {Record<string, Mode>} */
const modes = {
	understand: reader,
	explore: explore(() => tab),
	govern: govern(() => tab),
	act: act(() => tab),
	chat: new Assistant(
		"activeChat",
		async () => ({ tab }),
		Object.fromEntries(COMMANDS.map((name) => [name, command(name)])),
	),
};

/** @param {string} chosen */
function show(chosen) {
	document.body.dataset.mode = chosen;
	for (const [name, { node }] of Object.entries(modes)) {
		node.hidden = name !== chosen;
		byID(`to-${name}`).ariaPressed = String(name === chosen);
	}
	chrome.storage.local.set({ lastTab: chosen });
}

for (const [name, { node }] of Object.entries(modes)) {
	const control = button(name, () => {
		show(name);
		refresh();
	});
	[node.id, control.id, control.dataset.mode] = [name, `to-${name}`, name];
	byID("tabs").append(control);
	byID("modes").append(node);
}

/** The page never waits for this: a model may be slow to answer. */
async function refreshModel() {
	/** @type {[Status, Settings]} */
	const [status, settings] = await Promise.all([host("status"), loadSettings()]);
	const names = status.models.map(({ name }) => name);
	const choice = picker("model", names, settings.model);
	choice.ariaLabel = "Model";
	fill(
		byID("model"),
		modelBadge(status.models[Math.max(names.indexOf(settings.model), 0)]),
		names.length > 1 && choice,
	);
}

async function refresh() {
	const look = ++looks;
	refreshModel().catch(() => fill(byID("model"))); // the host is away, which start shows
	const [active] = await chrome.tabs.query({ active: true, windowId });
	const id = active?.id ?? -1;
	try {
		/** @type {Page} */
		const page = await host("page", { tab: id });
		if (look !== looks) return;
		tab = id;
		const stop = button("Stop", () => changeSettings(({ capture }) => delete capture[page.origin]), "link");
		fill(
			byID("page"),
			el("p", "where", el("strong", "", new URL(page.origin).host), " ", el("span", "muted", page.title)),
			page.capturing &&
				el("p", "notice bad capturing", "Content is being captured until ", when(page.capturing), " ", stop),
		);
		for (const mode of Object.values(modes)) mode.refresh?.(page);
		document.body.dataset.page = page.url;
	} catch (error) {
		const offer = await siteOffer(id);
		if (look !== looks) return;
		tab = id;
		delete document.body.dataset.page;
		const { name, message } = /** @type {Error} */ (error);
		const why = name === "NoAccess" ? "It works on web pages that have loaded, and never on its own." : message;
		fill(byID("page"), offer ?? emptyState("AI Lens cannot work here", el("p", "", why)));
	}
}

byID("options").addEventListener("click", () => chrome.runtime.openOptionsPage());
chrome.tabs.onActivated.addListener((active) => active.windowId === windowId && refresh());
chrome.tabs.onUpdated.addListener(
	(id, change) => id === tab && (change.status === "complete" || change.url) && refresh(),
);
chrome.permissions.onAdded.addListener(refresh);
chrome.permissions.onRemoved.addListener(refresh);
onSettings(refresh);
// Capture lapses, and its notice with it.
setInterval(() => document.querySelector(".capturing") && refresh(), 30000);

const { lastTab } = await chrome.storage.local.get("lastTab");
show(Object.keys(modes).find((name) => name === lastTab) ?? "understand");
start(refresh);
