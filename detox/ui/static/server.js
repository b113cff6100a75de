// Talking to live.py through Gradio's events. Replies come back through two unseen outputs.

const ANSWER_MS = 120_000;
const CANCEL_MS = 5_000;

class Server {
  constructor(trigger) {
    this.trigger = trigger;
    this.requests = 0;
    this.awaited = new Map();
    addEventListener("dx-runs", ({ detail }) => this.read(detail ?? ""));
    addEventListener("dx-answers", ({ detail }) => {
      const reply = JSON.parse(detail || "{}");
      this.awaited.get(reply.id)?.(reply);
    });
    // Gradio reports a run that it has cancelled as it does one that failed, and more than once.
    addEventListener("dx-failed", () => {
      if (performance.now() - this.stoppedAt < CANCEL_MS) return setTimeout(this.confirmStop, 200);
      const message = "The server did not take the run: its queue is full, or it is gone. Try again.";
      this.deliver([{ kind: "problem", message }]);
    });
  }

  // `listener` gets each batch of new messages, until one is "done" or a "problem".
  async run(request, listener) {
    this.stop();
    const stream = (this.stream = { id: ++this.requests, listener, read: 0 });
    await this.stopping;
    if (this.stream !== stream) return;
    stream.submitted = true;
    this.trigger("submit", { ...request, id: stream.id });
    // The same checks again, outside the queue, so that a refusal need not wait its turn.
    this.awaited.set(stream.id, ({ problem }) => {
      this.awaited.delete(stream.id);
      if (problem && this.stream === stream) this.deliver([{ kind: "problem", message: problem }]);
    });
    this.trigger("apply", { ...request, action: "check", id: stream.id });
  }

  stop() {
    const { stream } = this;
    this.stream = null;
    if (stream?.submitted) {
      this.stopping = new Promise((resolve) => {
        this.confirmStop = resolve;
        setTimeout(resolve, CANCEL_MS); // A run that had just ended is never reported.
      });
      this.stoppedAt = performance.now();
      this.trigger("stop");
    }
    return Boolean(stream);
  }

  read(feed) {
    const firstLine = feed.slice(0, feed.indexOf("\n"));
    if (!this.stream || JSON.parse(firstLine || "{}").id !== this.stream.id) return;
    const news = feed.slice(this.stream.read);
    this.stream.read = feed.length;
    this.deliver(messagesIn(news));
  }

  deliver(messages) {
    const listener = this.stream?.listener;
    if (messages.some(({ kind }) => kind === "done" || kind === "problem")) this.stream = null;
    listener?.(messages);
  }

  // Gradio has no call for this, but writes it in the output's progress note.
  get placeInQueue() {
    const note = document.querySelector("#dx-runs .progress-text")?.textContent ?? "";
    return note.match(/queue:\s*(\d+)\/(\d+)/)?.slice(1);
  }

  // `event` is "apply" for what needs no model, and "select" for what needs the scorer.
  ask(event, request) {
    const id = ++this.requests;
    return new Promise((resolve, reject) => {
      this.awaited.set(id, ({ answer, problem }) => (problem ? reject(new Error(problem)) : resolve(answer)));
      setTimeout(() => reject(new Error("The server did not answer. Try again.")), ANSWER_MS);
      this.trigger(event, { ...request, id });
    }).finally(() => this.awaited.delete(id));
  }
}
