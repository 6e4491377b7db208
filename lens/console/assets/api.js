// Calls to the console's handler, with the secret.

const KEY = `ailens secret ${location.pathname}`;

/** The error of a call whose secret was missing or wrong. */
export class Locked extends Error {}

let secret = "";

/** Takes the secret out of the address, and reports whether one was there. New tabs find it in storage. */
export function takeSecret() {
	const given = /^#secret=(.+)/.exec(location.hash)?.[1];
	if (given) history.replaceState(null, "", "#/");
	secret = given ?? secret;
	try {
		secret ||= localStorage.getItem(KEY) ?? "";
		if (given) localStorage.setItem(KEY, given);
	} catch {
		// Storage is turned off, so the secret lasts as long as the page.
	}
	return Boolean(given);
}

/** @param {string} path @param {BodyInit} [body] @param {AbortSignal} [signal] */
export async function call(path, body, signal) {
	const headers = { Authorization: `Bearer ${secret}` };
	const response = await fetch(`api/${path}`, { method: body ? "POST" : "GET", headers, body, signal }).catch(() => {
		throw new Error("The console's server did not answer.");
	});
	if (response.ok) return response;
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
