// Govern in a live page. It reports what the page holds and applies what the host decides, by adding one style sheet,
// an attribute and a note to each item. Taking those away restores the DOM.

/**
 * @typedef {{item: string, action: string, css?: string, note?: string}} Presentation
 * @typedef {{step: "begin"|"next"|"images"|"apply"|"undo", round?: number, items?: string[],
 *   presentations?: Presentation[]}} Order
 * @typedef {{presentation: Presentation, note: HTMLElement, revealed: boolean}} Mark
 * @typedef {{round: number, changed: boolean, wake: () => void, stop: AbortController, sheet: CSSStyleSheet,
 *   css?: string, header?: Promise<string|null>, count: number, names: WeakMap<Element, {name: string, source: string}>, named: Map<string, Element>,
 *   marks: Map<Element, Mark>, marked: Set<Element>}} State
 */

/**
 * Runs in the page's isolated world, so it can use nothing outside itself.
 * @param {Order} order
 */
export async function governing({ step, round, items = [], presentations = [] }) {
	const MARK = "data-ailens-live";
	const DECLARING = ["ai-disclosure", "itemscope", "typeof", "itemprop", "property"];
	const RELEVANT = `img, video, audio, meta, script[type="application/ld+json" i], [${DECLARING.join("], [")}]`;
	const MAX_IMAGE_BYTES = 32 << 20;
	const world = /** @type {{ailensGovern?: State}} */ (globalThis);
	const state = world.ailensGovern;

	/** @param {State} s */
	const draw = (s) => {
		const active = new Map([...s.marks].filter(([, mark]) => mark.presentation.css && !mark.revealed));
		/** @type {Map<Element, string>} */
		const marked = new Map();
		for (const [node, { presentation }] of active) {
			// What declares its own origin, and is to be shown, stays in sight inside what is hidden.
			const inner = presentation.action === "hide" ? [...node.querySelectorAll("[ai-disclosure]")] : [];
			const spared = inner.filter((child) => active.get(child)?.presentation.action !== "hide");
			marked.set(node, spared.length > 0 ? "veil" : presentation.action);
			for (const child of spared) marked.set(child, `own ${active.get(child)?.presentation.action ?? ""}`);
		}
		// Only what differs is touched, since the browser lays out again whatever is.
		for (const node of s.marked) if (!marked.has(node)) node.removeAttribute(MARK);
		for (const [node, value] of marked) if (node.getAttribute(MARK) !== value) node.setAttribute(MARK, value);
		s.marked = new Set(marked.keys());
		const rules = new Set([...active.values()].map(({ presentation: p }) => `[${MARK}~="${p.action}"]{${p.css}}`));
		const sparing = `[${MARK}~="veil"]{visibility:hidden!important}[${MARK}~="own"]{visibility:visible!important}`;
		const css = sparing + [...rules].join("");
		if (css !== s.css) s.sheet.replaceSync(css);
		s.css = css;
		if (!document.adoptedStyleSheets.includes(s.sheet)) document.adoptedStyleSheets.push(s.sheet);
	};

	/** @param {State} s @param {Element} node @param {Presentation} presentation */
	const present = (s, node, presentation) => {
		s.marks.get(node)?.note.remove();
		s.marks.delete(node);
		if (presentation.action === "show") return;
		const mark = { presentation, note: document.createElement("ailens-note"), revealed: false };
		mark.note.role = "note";
		mark.note.style.cssText =
			"all:initial;display:block;margin:4px 0;padding:6px 10px;border-radius:4px;background:#eee;color:#111;font:14px/1.4 sans-serif";
		const inside = mark.note.attachShadow({ mode: "open" });
		inside.append(presentation.note ?? "");
		if (presentation.css) {
			const box = Object.assign(document.createElement("input"), { type: "checkbox" });
			box.addEventListener("change", () => {
				mark.revealed = box.checked;
				draw(s);
			});
			inside.appendChild(document.createElement("label")).append(" ", box, " Show it");
		}
		(node.closest("picture, svg, math, select") ?? node).before(mark.note);
		s.marks.set(node, mark);
	};

	const undo = () => {
		if (!state) return 0;
		const count = state.marks.size;
		state.stop.abort();
		for (const { note } of state.marks.values()) note.remove();
		for (const node of [...state.marked, ...document.querySelectorAll(`[${MARK}]`)]) node.removeAttribute(MARK);
		document.adoptedStyleSheets = document.adoptedStyleSheets.filter((sheet) => sheet !== state.sheet);
		world.ailensGovern = undefined;
		state.wake();
		return count;
	};

	const begin = () => {
		undo();
		/** @type {State} */
		const s = {
			round: 1 + Math.floor(Math.random() * 2 ** 30),
			changed: true,
			wake: () => {},
			stop: new AbortController(),
			sheet: new CSSStyleSheet(),
			count: 0,
			names: new WeakMap(),
			named: new Map(),
			marks: new Map(),
			marked: new Set(),
		};
		/** @param {EventTarget|null} node */
		const notice = (node) => {
			if (!(node instanceof Element && (node.matches(RELEVANT) || node.querySelector(RELEVANT)))) return;
			s.changed = true;
			s.wake();
		};
		const observer = new MutationObserver((records) => {
			for (const { type, target, addedNodes, removedNodes } of records) {
				for (const node of type === "attributes" ? [target] : [...addedNodes, ...removedNodes]) notice(node);
				if (type === "attributes" && s.names.has(/** @type {Element} */ (target))) notice(document.documentElement);
			}
		});
		observer.observe(document, { subtree: true, childList: true, attributeFilter: [...DECLARING, "src", "srcset"] });
		s.stop.signal.addEventListener("abort", () => observer.disconnect());
		document.addEventListener("load", (event) => notice(event.target), { capture: true, signal: s.stop.signal });
		world.ailensGovern = s;
		return s.round;
	};

	/** @param {State} s */
	const outline = (s) => {
		const copy = document.implementation.createHTMLDocument();
		/** @type {Map<Element, Element>} */
		const copies = new Map([[document.documentElement, copy.documentElement]]);
		if (document.body) copies.set(document.body, copy.body);
		s.named = new Map(document.body ? [["page", document.body]] : []);
		for (const node of document.querySelectorAll(RELEVANT)) {
			const kept = ["img", "video", "audio", "meta", "script"].includes(node.localName);
			const twin = copies.get(node) ?? copy.createElement(kept ? node.localName : "div");
			for (const name of [...DECLARING, "name", "content", "href", "resource", "type"]) {
				const value = node.getAttribute(name);
				if (value !== null) twin.setAttribute(name, value);
			}
			if (copies.has(node)) continue;
			if (/digitalSourceType/.test(`${node.getAttribute("itemprop")} ${node.getAttribute("property")}`)) {
				if (!twin.matches("[href], [content], [resource]")) twin.setAttribute("content", node.textContent ?? "");
			}
			const media = node instanceof HTMLImageElement || node instanceof HTMLMediaElement;
			const source = media ? node.currentSrc || node.src : "";
			let known = s.names.get(node);
			if (known?.source !== source) {
				known = { name: `n${++s.count}`, source }; // another file is another item
			}
			s.names.set(node, known);
			s.named.set(known.name, node);
			if (media) twin.setAttribute("src", source.startsWith("data:") ? "data:," : source);
			if (node.localName === "img") twin.setAttribute("alt", `${known.name} ${node.getAttribute("alt") ?? ""}`);
			else if (node.localName === "script") twin.append((node.textContent ?? "").replaceAll("<", "\\u003c"));
			else twin.append(`${known.name} `);
			let parent = node.parentElement;
			while (parent && !copies.has(parent)) parent = parent.parentElement;
			const home = parent && parent !== document.documentElement ? copies.get(parent) : undefined;
			(home ?? copy.body).append(twin);
			copies.set(node, twin);
		}
		// What the page has taken out, or no longer declares anything of, loses its note and its name.
		for (const [node, { note }] of s.marks) {
			if (copies.has(node)) continue;
			note.remove();
			s.marks.delete(node);
			s.names.delete(node);
		}
		draw(s);
		return copy.documentElement.outerHTML;
	};

	/** The page's own header, or null if it cannot be had. Only a page that the browser has not kept is asked for. */
	const header = async () => {
		const [loaded] = performance.getEntriesByType("navigation"); // whatever address it has taken since
		/** @param {RequestInit} how */
		const ask = (how) => fetch(loaded.name, { mode: "same-origin", signal: AbortSignal.timeout(15000), ...how });
		const response = await ask({ cache: "only-if-cached" })
			.catch(() => ask({ method: "HEAD", redirect: "error" }))
			.catch(() => null);
		response?.body?.cancel();
		return response?.headers.get("AI-Disclosure") ?? (response?.ok ? "" : null);
	};

	/** @param {Element|undefined} node */
	const image = async (node) => {
		if (!(node instanceof HTMLImageElement) || !(node.currentSrc || node.src)) return null;
		try {
			const signal = AbortSignal.timeout(15000);
			const response = await fetch(node.currentSrc || node.src, { cache: "force-cache", signal });
			if (!response.ok || Number(response.headers.get("Content-Length")) > MAX_IMAGE_BYTES) return null;
			const file = /** @type {Uint8Array & {toBase64(): string}} */ (new Uint8Array(await response.arrayBuffer()));
			return file.length > MAX_IMAGE_BYTES ? null : file;
		} catch {
			return null; // which the verdict reports
		}
	};

	/** Returns the first few files, at least one, that fit in a message. Empty is one that cannot be read. */
	const images = async () => {
		const files = await Promise.all(items.map((item) => image(state?.named.get(item))));
		let size = 0;
		const fitting = files.filter((file) => {
			size += file?.length ?? 0;
			return size <= MAX_IMAGE_BYTES;
		});
		return fitting.map((file) => file?.toBase64() ?? "");
	};

	if (step === "begin") return { value: begin() };
	if (step === "undo") return { value: undo() };
	if (step === "images") return { value: await images() };
	if (!state || state.round !== round) return { value: { ended: true } };
	if (step === "apply") {
		for (const presentation of presentations) {
			const node = state.named.get(presentation.item);
			if (node) present(state, node, presentation);
		}
		draw(state);
		return { value: {} };
	}
	if (!state.changed) {
		await new Promise((resolve) => {
			state.wake = () => resolve(undefined);
			setTimeout(resolve, 60000); // the browser would end a longer wait itself
		});
		await new Promise((resolve) => setTimeout(resolve, 30)); // changes come in bursts
	}
	state.header ??= header();
	const declared = await state.header;
	if (state.stop.signal.aborted) return { value: { ended: true } };
	state.changed = false;
	return { value: { html: outline(state), header: declared } };
}
