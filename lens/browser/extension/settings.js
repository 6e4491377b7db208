// The person's settings. Like chats, they are in chrome.storage.local and are never synced.

/**
 * @typedef {object} Settings
 * @property {number} v
 * @property {string} model the empty name is the host's default, here and for the policies
 * @property {string} policy
 * @property {string} filter
 * @property {string[]} off tools
 * @property {Record<string, string>} capture until when, by origin
 * @property {string} theme
 */

/** @type {Settings} */
const DEFAULTS = { v: 1, model: "", policy: "", filter: "", off: [], capture: {}, theme: "system" };

/** @returns {Promise<Settings>} */
export async function loadSettings() {
	const { settings } = await chrome.storage.local.get("settings");
	return { ...DEFAULTS, .../** @type {Partial<Settings>} */ (settings) };
}

/** @param {(settings: Settings) => void} change */
export function changeSettings(change) {
	return navigator.locks.request("settings", async () => {
		const settings = structuredClone(await loadSettings());
		change(settings);
		settings.capture = Object.fromEntries(
			Object.entries(settings.capture).filter(([, until]) => Date.parse(until) > Date.now()),
		);
		await chrome.storage.local.set({ settings });
	});
}

/** @param {() => unknown} listener */
export function onSettings(listener) {
	chrome.storage.local.onChanged.addListener((changes) => void (changes.settings && listener()));
}
