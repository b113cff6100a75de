// Calling the routes of routes.py. A refusal is thrown as a Problem, and a lost connection as any other error.

const SILENCE_MS = 10_000; // A stream says something twice a second.
const RETRY_MS = 1_000;
const LOST = "The connection to the server is lost. Trying again…";

class Problem extends Error {
  constructor({ problem, field }) {
    super(problem);
    this.field = field;
  }
}

// On a Space, the page around the frame holds the token for the visitor's own ZeroGPU quota.
function quotaHeaders() {
  if (!window.supports_zerogpu_headers || !location.hostname.endsWith(".hf.space")) return {};
  return new Promise((resolve) => {
    const channel = new MessageChannel();
    channel.port1.onmessage = ({ data }) => resolve(data);
    setTimeout(resolve, 2_000);
    parent.postMessage("zerogpu-headers", "https://huggingface.co", [channel.port2]);
  });
}

async function post(route, body, signal) {
  const headers = { "content-type": "application/json", ...(await quotaHeaders()) };
  const address = `${location.pathname.replace(/\/$/, "")}/page/${route}`;
  const response = await fetch(address, { method: "POST", headers, body: JSON.stringify(body), signal });
  if (response.ok) return response;
  if (response.status > 500) throw new Error(LOST); // A proxy, while the app restarts.
  const fallback = { problem: `The server refused the request (status ${response.status}).` };
  throw new Problem({ ...fallback, ...(await response.json().catch(() => ({}))) });
}

async function ask(route, body) {
  try {
    return await (await post(route, body)).json();
  } catch (error) {
    throw error instanceof Problem ? error : new Error("The server cannot be reached. Try again.");
  }
}

// Gives each message to `listener`, and returns once the server says that it is done.
async function stream(route, body, listener, signal) {
  const connection = new AbortController();
  const drop = () => connection.abort();
  signal.addEventListener("abort", drop);
  addEventListener("offline", drop);
  let watchdog = setTimeout(drop, 3 * SILENCE_MS);
  try {
    const response = await post(route, body, connection.signal);
    const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
    for (let rest = "", part; !(part = await reader.read()).done; ) {
      clearTimeout(watchdog);
      watchdog = setTimeout(drop, SILENCE_MS);
      const lines = (rest + part.value).split("\n");
      rest = lines.pop();
      for (const message of lines.map((line) => JSON.parse(line))) {
        signal.throwIfAborted();
        if (message.kind === "problem") throw new Problem(message);
        if (message.kind === "done") return;
        listener(message);
      }
    }
    throw new Error(LOST);
  } finally {
    clearTimeout(watchdog);
    signal.removeEventListener("abort", drop);
    removeEventListener("offline", drop);
    drop();
  }
}

// As `stream`, but a lost connection is reported as a message and tried again with a fresh `makeBody()`.
async function streamUntilDone(route, makeBody, listener, signal) {
  while (!signal.aborted) {
    try {
      return await stream(route, makeBody(), listener, signal);
    } catch (error) {
      if (signal.aborted) return;
      if (error instanceof Problem) throw error;
      listener({ kind: "lost" });
      await new Promise((resolve) => setTimeout(resolve, RETRY_MS));
    }
  }
}

function queueNote({ place, of }) {
  return place ? `Waiting: number ${place} of ${of} in the queue` : "";
}

// What a tab keeps through a reload. A browser may refuse, or be full: then it is only not kept.
const tabMemory = {
  get(name) {
    try {
      return JSON.parse(sessionStorage.getItem(`detox ${name}`));
    } catch {
      return null;
    }
  },
  set(name, value) {
    try {
      sessionStorage.removeItem(`detox ${name}`);
      sessionStorage.setItem(`detox ${name}`, JSON.stringify(value));
    } catch {}
  },
};

function download(name, type, content) {
  const href = URL.createObjectURL(new Blob([content], { type }));
  Object.assign(document.createElement("a"), { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

function downloadEncoded({ name, type, base64 }) {
  download(name, type, Uint8Array.from(atob(base64), (character) => character.charCodeAt(0)));
}

// Shows a message under a form, and marks the field at fault. With no error, it clears both.
function showProblem(form, error) {
  form.querySelector(".dx-problem").textContent = error?.message ?? "";
  for (const field of form.elements) field.ariaInvalid = null;
  const field = error?.field && form.elements[error.field];
  if (!(field instanceof Element) || field.closest("label[hidden]")) return null;
  field.ariaInvalid = true;
  return field;
}
