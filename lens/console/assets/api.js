// Calls to the console's handler, with the secret.

const KEY = `ailens secret ${location.pathname}`;

/** The error of a call whose secret was missing or wrong. */
export class Locked extends Error {}

/** Reports whether the address is a link with a secret. */
export const linked = () => location.hash.startsWith("#secret=");

/** Where new tabs find the secret. If storage is turned off, it lasts as long as the page. @param {string} [next] */
function stored(next) {
	try {
		if (next) localStorage.setItem(KEY, next);
		return localStorage.getItem(KEY) ?? "";
	} catch {
		return "";
	}
}

// A link may be stale, so its secret is stored only once the server has taken it.
let untried = linked();
let secret = untried ? location.hash.slice("#secret=".length) : stored();
if (untried) history.replaceState(null, "", "#/");

/** @param {string} path @param {BodyInit} [body] @param {AbortSignal} [signal] @returns {Promise<Response>} */
export async function call(path, body, signal) {
	const sent = secret;
	const headers = { Authorization: `Bearer ${sent}` };
	const response = await fetch(`api/${path}`, { method: body ? "POST" : "GET", headers, body, signal }).catch(() => {
		throw new Error("The console's server did not answer.");
	});
	if (response.ok) {
		if (untried) stored(sent);
		untried = false;
		return response;
	}
	if (response.status === 401 && stored() && stored() !== sent) {
		secret = stored();
		return call(path, body, signal);
	}
	throw new (response.status === 401 ? Locked : Error)((await response.text()).trim());
}

/**
 * @template T
 * @param {string} path @param {BodyInit} [body] @param {AbortSignal} [signal]
 * @returns {Promise<T>}
 */
export async function ask(path, body, signal) {
	return (await call(path, body, signal)).json();
}
