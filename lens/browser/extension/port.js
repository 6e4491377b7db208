// Calls over a port, in both directions. The service worker has one Peer to the host, and one to each surface.

/** Also in browser.go. */
export const PROTOCOL = 1;

/**
 * @typedef {{name: string, message: string}} Fault
 * @typedef {{kind: string, id?: number, method?: string, value?: unknown, error?: Fault}} Message
 * @typedef {{signal: AbortSignal, update: (value: unknown) => void}} Call
 * @typedef {(method: string, params: never, call: Call) => unknown} Serve
 */

/** @param {string} name @param {string} message */
export const fault = (name, message) => Object.assign(new Error(message), { name });

/** @param {unknown} error @returns {Fault} */
export const faultOf = (error) =>
	error instanceof Error ? { name: error.name, message: error.message } : { name: "Error", message: String(error) };

export class Peer {
	#port;
	#serve;
	#lastID = 0;
	#parts = "";
	/** @type {Map<number, (message: Message) => void>} */
	#made = new Map();
	/** @type {Map<number, AbortController>} */
	#serving = new Map();
	/** @type {Error|undefined} */
	#lost;

	/** @param {chrome.runtime.Port} port @param {Serve} serve */
	constructor(port, serve) {
		this.#port = port;
		this.#serve = serve;
		port.onMessage.addListener((frame) => this.#receive(frame));
		/** @type {Promise<Error>} Resolves to why the port closed. */
		this.closed = new Promise((resolve) => {
			port.onDisconnect.addListener(() => {
				this.#lost = fault("Disconnected", chrome.runtime.lastError?.message ?? "The connection was lost.");
				for (const call of this.#serving.values()) call.abort();
				for (const deliver of this.#made.values()) deliver({ kind: "result", error: this.#lost });
				resolve(this.#lost);
			});
		});
	}

	/**
	 * Aborting only asks the other side to stop: its answer still comes, and says how far it got. A call that is cut
	 * off is never sent again.
	 * @param {string} method @param {unknown} params @param {Partial<Call>} [call]
	 * @returns {Promise<unknown>}
	 */
	call(method, params, { signal, update } = {}) {
		return new Promise((resolve, reject) => {
			if (this.#lost) throw this.#lost;
			signal?.throwIfAborted();
			const id = ++this.#lastID;
			const cancel = () => this.#send({ kind: "cancel", id });
			this.#send({ kind: "call", id, method, value: params });
			signal?.addEventListener("abort", cancel);
			this.#made.set(id, ({ kind, value, error }) => {
				if (kind === "update") return update?.(value);
				this.#made.delete(id);
				signal?.removeEventListener("abort", cancel);
				if (error) reject(fault(error.name, error.message));
				else resolve(value);
			});
		});
	}

	close() {
		this.#port.disconnect();
	}

	/** @param {Message} message */
	#send(message) {
		if (!this.#lost) this.#port.postMessage(message);
	}

	/** @param {Message|{part: string, last: boolean}} frame */
	#receive(frame) {
		if ("part" in frame) {
			const text = this.#parts + frame.part;
			this.#parts = frame.last ? "" : text;
			if (frame.last) this.#receive(JSON.parse(text));
		} else if (frame.kind === "call") {
			this.#answer(frame);
		} else if (frame.kind === "cancel") {
			this.#serving.get(frame.id ?? 0)?.abort();
		} else {
			this.#made.get(frame.id ?? 0)?.(frame);
		}
	}

	/** @param {Message} message */
	async #answer({ id = 0, method = "", value: params }) {
		const stop = new AbortController();
		this.#serving.set(id, stop);
		try {
			/** @type {Call} */
			const call = { signal: stop.signal, update: (value) => this.#send({ kind: "update", id, value }) };
			this.#send({ kind: "result", id, value: await this.#serve(method, /** @type {never} */ (params), call) });
		} catch (error) {
			this.#send({ kind: "result", id, error: faultOf(error) });
		} finally {
			this.#serving.delete(id);
		}
	}
}
