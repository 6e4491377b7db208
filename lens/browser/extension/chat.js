// The assistant, as the side panel and the DevTools panel both show it. Chats are kept in chrome.storage.local.

import { badge, button, el } from "./elements.js";
import { faultOf } from "./port.js";
import { awaitAnswer, failure, fill, host, inspector } from "./surface.js";

/** @import { Card } from "./card.js" */
/** @import { Run } from "./run.js" */
/** @import { Fault } from "./port.js" */
/**
 * @typedef {{id: string, origin: string, history?: {question: string, answer: string}[], turn?: {question: string}}} Conversation
 * @typedef {{v: 1, title: string, updated: number, conversation: Conversation}} Chat
 * @typedef {{state: string, text: string, conversation: Conversation, fresh?: boolean, about: string, card?: Card,
 *   calls?: {name: string, status?: string}[], omitted?: object, run?: Run, error?: Fault}} Reply
 * @typedef {{state: string, text?: string, loaded?: number}} Update
 * @typedef {Record<string, {help: string, run: (rest: string) => unknown}>} Commands
 */

const MAX_CHATS = 50;

/** @param {string[]|null} [keys] null for all @returns {Promise<Chat[]>} the latest first */
async function pastChats(keys = null) {
	const stored = Object.entries(await chrome.storage.local.get(keys)).filter(([key]) => key.startsWith("chat:"));
	const chats = stored.map(([, chat]) => /** @type {Chat} */ (chat));
	return chats.filter(({ v }) => v === 1).sort((a, b) => b.updated - a.updated);
}

export class Assistant {
	#log = el("div", { class: "log", role: "log" });
	#input = el("textarea", { rows: "1", "aria-label": "Ask about this page", placeholder: "Ask, or type /help" });
	#send = el("button", "primary", "Send");
	#stop = button("Stop", () => this.#turn?.abort(), "danger");
	/** @type {AbortController|undefined} */
	#turn;
	/** @type {Chat|undefined} */
	#chat;
	#slot;
	#subject;
	/** @type {Commands} */
	#commands;

	/**
	 * @param {string} slot the key under which the active chat is remembered
	 * @param {() => Promise<{tab: number}>} subject what a question is about
	 * @param {Commands} [commands]
	 */
	constructor(slot, subject, commands) {
		this.#slot = slot;
		this.#subject = subject;
		this.#commands = {
			new: { help: "start a new chat", run: () => this.#show(undefined) },
			chats: { help: "list past chats", run: () => this.#list() },
			...commands,
			help: { help: "list these commands", run: () => this.#help() },
		};
		const form = el("form", "composer", this.#input, this.#send, this.#stop);
		form.addEventListener("submit", (event) => {
			event.preventDefault();
			this.#submit();
		});
		this.#input.addEventListener("keydown", (event) => {
			if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
			event.preventDefault();
			form.requestSubmit();
		});
		this.#stop.hidden = true;
		const tools = el(
			"div",
			"buttons small",
			button("New chat", () => this.#show(undefined)),
			button("Past chats", () => this.#list()),
		);
		this.node = el("div", "chat", tools, this.#log, form);
		this.#restore();
	}

	async #restore() {
		const { [this.#slot]: id } = await chrome.storage.local.get(this.#slot);
		const [chat] = await pastChats([`chat:${id}`]);
		if (chat && !this.#turn) this.#show(chat);
	}

	/** @param {Chat|undefined} chat */
	#show(chat) {
		if (this.#turn) return;
		this.#chat = chat;
		chrome.storage.local.set({ [this.#slot]: chat?.conversation.id ?? "" });
		const { history = [], turn } = chat?.conversation ?? {};
		const said = history.flatMap(({ question, answer }) => [el("p", "asked", question), el("p", "answer", answer)]);
		fill(this.#log, said);
		if (turn) {
			const go = button("Continue", () => {
				if (this.#turn) return;
				go.remove();
				this.#take("");
			});
			this.#add(el("p", "asked", turn.question), go);
		}
	}

	/** @param {...HTMLElement} nodes */
	#add(...nodes) {
		this.#log.append(...nodes);
		nodes.at(-1)?.scrollIntoView({ block: "nearest" });
	}

	#help() {
		const lines = Object.entries(this.#commands).map(([name, { help }]) => `/${name}: ${help}`);
		this.#add(el("pre", "raw", lines.join("\n")));
	}

	async #list() {
		const rows = (await pastChats()).map((chat) => {
			const forget = async () => {
				await chrome.storage.local.remove(`chat:${chat.conversation.id}`);
				row.remove();
				if (this.#chat?.conversation.id === chat.conversation.id) this.#show(undefined);
			};
			const open = button(chat.title, () => this.#show(chat), "link");
			const row = el(
				"li",
				"",
				el("span", "", open, el("span", "muted", chat.conversation.origin)),
				button("Delete", forget),
			);
			return row;
		});
		this.#log.querySelector(".past")?.remove();
		this.#add(el("ul", "past card", rows.length > 0 ? rows : el("li", "muted", "There are no past chats.")));
	}

	#submit() {
		const text = this.#input.value.trim();
		if (!text || this.#turn) return;
		this.#input.value = "";
		const [, name, rest] = text.match(/^\/(\S+)\s*(.*)/s) ?? [];
		if (name && Object.hasOwn(this.#commands, name)) return this.#commands[name].run(rest);
		if (name) return this.#add(el("p", "notice bad", `There is no command /${name}. Try /help.`));
		this.#add(el("p", "asked", text));
		this.#take(text);
	}

	/** @param {Conversation} conversation @param {string} question */
	async #keep(conversation, question) {
		const before = this.#chat?.conversation.id === conversation.id ? this.#chat : undefined;
		this.#chat = { v: 1, title: before?.title ?? question.slice(0, 80), updated: Date.now(), conversation };
		// Each question brings its own subject, so that of a finished turn need not lie on the disk.
		const stored = {
			...this.#chat,
			conversation: conversation.turn ? conversation : { ...conversation, context: undefined },
		};
		await chrome.storage.local.set({ [`chat:${conversation.id}`]: stored, [this.#slot]: conversation.id });
		if (before) return; // only a new chat can push out an old one
		await chrome.storage.local.remove((await pastChats()).slice(MAX_CHATS).map((old) => `chat:${old.conversation.id}`));
	}

	/** Sees one turn through, with any approvals on its way. @param {string} question empty to go on with a paused one */
	async #take(question) {
		this.#turn = new AbortController();
		const { signal } = this.#turn;
		[this.#send.hidden, this.#stop.hidden] = [true, false];
		const [state, cards, answer] = [el("p", "muted state"), el("div", "stack"), el("p", "answer")];
		const node = el("div", "turn stack", cards, answer, state);
		this.#add(node);
		/** @param {Update} update */
		const update = ({ state: now, text = "", loaded }) => {
			if (now === "streaming") answer.append(text);
			fill(state, now === "acting" ? `Using ${text}…` : `${now}${loaded ? ` ${Math.round(loaded * 100)}%` : ""}…`);
			state.scrollIntoView({ block: "nearest" });
		};
		try {
			const subject = await this.#subject();
			/** @param {{text?: string, stop?: boolean}} step */
			const ask = async (step) => {
				const params = { ...subject, ...step, conversation: this.#chat?.conversation };
				/** @type {Reply} */
				const reply = await host("ask", params, { update, signal: step.stop ? undefined : signal });
				if (reply.fresh) node.prepend(el("p", "notice busy", "This is another site, so this is a new chat."));
				await this.#keep(reply.conversation, question);
				return reply;
			};
			let reply = await ask({ text: question });
			while (reply.card) {
				fill(state);
				const place = el("div", "");
				cards.append(el("p", "answer", reply.text), place);
				await awaitAnswer(place, reply.card, signal).catch((error) => signal.aborted || Promise.reject(error));
				reply = await ask({ stop: signal.aborted });
				place.remove();
			}
			const calls = (reply.calls ?? []).map(({ name, status }) => el("li", "", name, " ", badge(status ?? null)));
			const omitted = reply.omitted && `Left out to fit the model: some ${Object.keys(reply.omitted).join(", ")}.`;
			const ending = failure(reply.state === "stopped" ? { name: "AbortError", message: "" } : reply.error);
			cards.append(el("ul", "calls", calls));
			fill(answer, reply.text || answer.textContent);
			state.replaceWith(el("div", "stack ended", ending, omitted && el("p", "muted", omitted), inspector(reply.run)));
		} catch (error) {
			state.replaceWith(el("div", "ended", failure(faultOf(error))));
		} finally {
			this.#turn = undefined;
			[this.#send.hidden, this.#stop.hidden] = [false, true];
			node.lastElementChild?.scrollIntoView({ block: "nearest" });
		}
	}
}
