// The service worker owns the one port to the host. It relays the surfaces' calls, each answer going back to the
// surface that asked, and does what the host asks. It decides nothing.

import { governing } from "./govern.js";
import { inPage, locate, readPage } from "./inpage.js";
import { modelMethods, releaseAll } from "./model.js";
import { faultOf, Peer, PROTOCOL } from "./port.js";
import { loadSettings, onSettings } from "./settings.js";
import { toolMethods } from "./tools.js";

/** @import { Call, Fault } from "./port.js" */
/** @import { Place } from "./inpage.js" */

/** @type {Record<string, (params: never, call: Call) => unknown>} */
const methods = {
	...modelMethods,
	...toolMethods,
	"page.locate": locate,
	"page.read": (/** @type {Place} */ at) => inPage(at, readPage, null),
};
for (const step of /** @type {const} */ (["begin", "next", "images", "apply", "undo"])) {
	methods[`govern.${step}`] = (/** @type {Place} */ at) => inPage(at, governing, { ...at, step });
}

/** @type {Promise<Peer>|undefined} */
let host;
/** @type {{up: boolean, error?: Fault}} */
let link = { up: false };
/** @type {Set<Call["update"]>} The surfaces that follow the link. */
const followers = new Set();
let retry = 0;
let pause = 0;

/** @param {typeof link} next */
function announce(next) {
	link = next;
	for (const tell of followers) tell(link);
}

/** @param {unknown} why */
function lost(why) {
	host = undefined;
	releaseAll();
	announce({ up: false, error: faultOf(why) });
	pause = Math.min(2 * pause || 250, 5000);
	clearTimeout(retry);
	retry = setTimeout(() => followers.size > 0 && connect().catch(() => {}), pause);
}

async function greet() {
	const port = chrome.runtime.connectNative("dev.ailens.host");
	const peer = new Peer(port, (method, params, call) => methods[method](params, call));
	try {
		const hello = await peer.call("hello", { version: PROTOCOL, settings: await loadSettings() });
		const { version } = /** @type {{version: number}} */ (hello);
		if (version !== PROTOCOL) throw new Error(`The host speaks protocol ${version}, and the extension ${PROTOCOL}.`);
	} catch (error) {
		peer.close();
		lost(error);
		throw error;
	}
	peer.closed.then(lost);
	pause = 0;
	announce({ up: true });
	return peer;
}

function connect() {
	host ??= greet();
	return host;
}

/** @type {Promise<unknown>} A call waits for this, so that it never runs on settings that the person has changed. */
let configured = Promise.resolve();
onSettings(() => {
	configured = configured.then(async () => (await host)?.call("configure", await loadSettings())).catch(() => {});
});

/** @type {import("./port.js").Serve} */
async function relay(method, params, call) {
	if (method === "link") {
		followers.add(call.update);
		if (link.up) call.update(link);
		connect().catch(() => {}); // which is announced
		await new Promise((resolve) => call.signal.addEventListener("abort", resolve));
		return followers.delete(call.update);
	}
	await configured;
	return (await connect()).call(method, params, call);
}

chrome.runtime.onConnect.addListener((port) => {
	// A script that runs in a page has that page's origin, whoever put it there.
	if (port.sender?.origin === location.origin) new Peer(port, relay);
	else port.disconnect();
});

/** @param {number} tab @param {boolean} closed */
const moved = (tab, closed) => void host?.then((peer) => peer.call("moved", { tab, closed })).catch(() => {});
chrome.tabs.onUpdated.addListener((tab, change) => (change.status || change.url) && moved(tab, false));
chrome.tabs.onRemoved.addListener((tab) => moved(tab, true));

chrome.storage.local.setAccessLevel({ accessLevel: "TRUSTED_CONTEXTS" });
chrome.sidePanel.setPanelBehavior({ openPanelOnActionClick: true });
