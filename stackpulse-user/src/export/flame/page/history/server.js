// Requests to `serve`, their progress and their failures.

import { button, byId, element } from "../dom.js";

/** @typedef {{stage: "waiting" | "indexing" | "reading", done: number, total: number}} Progress */
/** @typedef {"chart" | "graph" | "export"} Route */
/** @typedef {{name: string, abort: AbortController, progress?: Progress}} Job */

const POLL_MS = 400;
const STAGE_WORDS = { waiting: "Waiting", indexing: "Indexing", reading: "Reading" };

/** One request of each kind is under way at most. */
export class Server {
  /** @type {Map<Route, Job>} */
  #jobs = new Map();
  /** @type {Map<Route, string>} */
  #problems = new Map();
  #cancel = button("", () => this.#jobs.get("export")?.abort.abort(), "Cancel");
  // A cookie would also go to the other ports of this host, where any user can listen.
  #token = localStorage.getItem("token") ?? "";

  /** @param {() => void} onSignIn */
  constructor(onSignIn) {
    // What is in the address bar is meant to be pasted to others.
    const url = new URL(location.href);
    this.#keep(url.searchParams.get("token") ?? this.#token);
    url.search = "";
    history.replaceState(history.state, "", url);
    byId("sign-in").addEventListener("submit", (event) => {
      event.preventDefault();
      const typed = /** @type {HTMLInputElement} */ (byId("token")).value.trim();
      this.#keep(typed.replace(/^http.*[?]token=([^#]*).*/, "$1"));
      onSignIn();
    });
    setInterval(() => this.#poll(), POLL_MS);
  }

  /** @param {string} token */
  #keep(token) {
    this.#token = token.replaceAll(/[^!-~]/g, "");
    localStorage.setItem("token", this.#token);
  }

  /** @param {string} path @param {AbortSignal} signal */
  #fetch(path, signal) {
    return fetch(path, { signal, headers: { authorization: `Bearer ${this.#token}` } });
  }

  /**
   * Ends the last request of this kind, and calls `use` with the answer unless another comes first.
   * @template T
   * @param {Route} route @param {string} query
   * @param {(response: Response) => Promise<T>} read @param {(answer: T) => void} use
   * @param {HTMLElement[]} parts What shows the answer.
   */
  async ask(route, query, read, use, parts = []) {
    this.#jobs.get(route)?.abort.abort();
    const job = { name: Math.random().toString(36).slice(2), abort: new AbortController() };
    this.#jobs.set(route, job);
    this.#problems.delete("export");
    for (const part of parts) part.ariaBusy = "true";
    const { answer, problem } = await this.#request(`${route}?${query}&job=${job.name}`, job, read);
    if (this.#jobs.get(route) !== job) return;
    this.#jobs.delete(route);
    this.#problems.set(route, job.abort.signal.aborted ? "" : (problem ?? ""));
    for (const part of parts) {
      part.ariaBusy = "false";
      part.classList.toggle("failed", answer === undefined);
    }
    const problems = new Set([...this.#problems.values()].filter(Boolean));
    byId("problem").textContent = [...problems].join(" · ");
    byId("problem").hidden = problems.size === 0;
    this.#showWork();
    if (answer !== undefined) use(answer);
  }

  /**
   * @template T
   * @param {string} path @param {Job} job @param {(response: Response) => Promise<T>} read
   * @returns {Promise<{answer?: T, problem?: string}>}
   */
  async #request(path, job, read) {
    try {
      const response = await this.#fetch(path, job.abort.signal);
      byId("sign-in").hidden = response.status !== 401;
      if (response.status === 401) byId("token").focus();
      if (response.ok) return { answer: await read(response) };
      const text = (await response.text()).trim();
      return { problem: text.replace(/^./, (letter) => letter.toUpperCase()) };
    } catch {
      return { problem: "The server does not answer. Once it is back, r asks again." };
    }
  }

  #poll() {
    for (const job of this.#jobs.values()) {
      this.#fetch(`progress?job=${job.name}`, job.abort.signal)
        .then((response) => response.json())
        .then((progress) => {
          job.progress = progress ?? job.progress;
          this.#showWork();
        })
        // The request itself tells of a failure.
        .catch(() => {});
    }
  }

  #showWork() {
    const all = [...this.#jobs.values()].flatMap((job) => job.progress ?? []);
    const left = (/** @type {Progress} */ it) => it.total - it.done;
    const slowest = all.toSorted((a, b) => left(b) - left(a)).at(0);
    const work = byId("work");
    if (!slowest) return work.replaceChildren();
    if (!work.firstChild) work.append(element("span", ""), element("progress", ""), this.#cancel);
    const [done, total] = [slowest.done, slowest.total].map((it) => it.toLocaleString("en"));
    const [text, bar] = work.children;
    text.textContent =
      STAGE_WORDS[slowest.stage] + (slowest.total ? ` ${done} of ${total} spools` : "");
    Object.assign(bar, { max: slowest.total || 1, value: slowest.done });
    this.#cancel.hidden = !this.#jobs.has("export");
  }
}
