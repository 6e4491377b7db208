// The browser's built-in AI. Any of its APIs may be missing.

/** @import { Call } from "./port.js" */
/**
 * @typedef {{kind: string, input: string, schema?: Record<string, unknown>, from?: string, to?: string}} Job
 * @typedef {{monitor?: CreateMonitorCallback, signal?: AbortSignal}} Watch
 * @typedef {{run: (job: Job, signal: AbortSignal) => ReadableStream<string>|Promise<string>, destroy: () => void}} Session
 * @typedef {{availability: () => Promise<string>, create: (watch: Watch) => Promise<Session>}} API
 */

/** Greedy sampling, by its old name where the browser still takes that: there, the new one is ignored. */
const promptOptions = () =>
	/** @type {LanguageModelCreateCoreOptions} */ (
		"params" in LanguageModel ? { topK: 1, temperature: 0 } : { samplingMode: "most-predictable" }
	);

/**
 * Gives availability and create the same options.
 * @template Options
 * @template {{destroy(): void}} Model
 * @param {{availability(options: Options): Promise<string>, create(options: Options & Watch): Promise<Model>}} api
 * @param {Options} options
 * @param {(model: Model, job: Job, signal: AbortSignal) => ReturnType<Session["run"]>} run
 * @returns {API}
 */
const bind = (api, options, run) => ({
	availability: () => api.availability(options),
	async create(watch) {
		const model = await api.create({ ...options, ...watch });
		return { run: (job, signal) => run(model, job, signal), destroy: () => model.destroy() };
	},
});

/** @type {Record<string, (job: Partial<Job>) => API|false>} */
const APIS = {
	prompt: () =>
		"LanguageModel" in globalThis &&
		bind(LanguageModel, promptOptions(), (/** @type {LanguageModel} */ model, { input, schema }, signal) =>
			// The prompt already describes the form, and was fitted to the context without the schema.
			model.promptStreaming(input, {
				signal,
				...(schema && { responseConstraint: schema, omitResponseConstraintInput: true }),
			}),
		),
	summarize: () =>
		"Summarizer" in globalThis &&
		bind(Summarizer, /** @type {const} */ ({ type: "tldr", format: "plain-text" }), (model, { input }, signal) =>
			model.summarizeStreaming(input, { signal }),
		),
	translate: ({ from = "en", to = "es" }) =>
		"Translator" in globalThis &&
		bind(Translator, { sourceLanguage: from, targetLanguage: to }, (model, { input }, signal) =>
			model.translateStreaming(input, { signal }),
		),
	"detect-language": () =>
		"LanguageDetector" in globalThis &&
		bind(LanguageDetector, {}, async (model, { input }, signal) => {
			const [best] = await model.detect(input, { signal });
			return best?.detectedLanguage ?? "und";
		}),
};

/** @type {Map<string, Session>} */
const sessions = new Map();
/** @type {Promise<{window: number, rulerTokens: number}|undefined>|undefined} */
let measured;

/** Learns the size of the model's context and of its tokens. It sends no prompt. @param {string} ruler */
async function measure(ruler) {
	try {
		const model = await LanguageModel.create({ ...promptOptions(), signal: AbortSignal.timeout(20000) });
		const tokens = await Promise.all([model.measureContextUsage("a"), model.measureContextUsage(`a${ruler}`)]);
		const window = model.contextWindow;
		model.destroy();
		return { window, rulerTokens: tokens[1] - tokens[0] };
	} catch {
		measured = undefined; // and the first job will say what is wrong
	}
}

/** A browser that is still looking for its list of models does not answer at all. @param {API} api */
function availabilityOf(api) {
	/** @type {Promise<string>} */
	const silence = new Promise((resolve) => setTimeout(resolve, 10000, "not answering"));
	return Promise.race([api.availability().catch(() => "unavailable"), silence]);
}

export function releaseAll() {
	for (const session of sessions.values()) session.destroy();
	sessions.clear();
}

export const modelMethods = {
	/** @param {{ruler: string}} params */
	async "model.inspect"({ ruler }) {
		const asked = Object.entries(APIS).map(async ([kind, find]) => {
			const api = find({});
			return [kind, api ? await availabilityOf(api) : "absent"];
		});
		const states = Object.fromEntries(await Promise.all(asked));
		if (states.prompt !== "available") return { states };
		measured ??= measure(ruler);
		return { states, ...(await measured) };
	},

	/** @param {{session: string, job: Job}} params @param {Call} call */
	async "model.open"({ session, job }, { signal, update }) {
		const api = APIS[job.kind](job);
		if (!api || (await availabilityOf(api)) === "unavailable") throw new Error(`The browser cannot ${job.kind} here.`);
		const made = await api.create({
			signal,
			monitor: (monitor) => monitor.addEventListener("downloadprogress", ({ loaded }) => update(loaded)),
		});
		if (signal.aborted) made.destroy();
		else sessions.set(session, made);
	},

	/** @param {{session: string, job: Job}} params @param {Call} call */
	async "model.stream"({ session, job }, { signal, update }) {
		const answer = await sessions.get(session)?.run(job, signal);
		if (answer === undefined) throw new Error("The session has ended.");
		if (typeof answer === "string") update(answer);
		else await answer.pipeTo(new WritableStream({ write: update }), { signal });
	},

	/** @param {{session: string}} params */
	"model.release"({ session }) {
		sessions.get(session)?.destroy();
		sessions.delete(session);
	},
};
