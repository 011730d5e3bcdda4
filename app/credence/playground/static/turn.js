// One question and what has come of it so far.
export class Turn {
  text = "";
  reasoning = "";
  calls = [];
  parts = { segments: [], claims: [], thoughts: [] };
  confidence = null;
  isRunning = true;
  isInterrupted = false;

  constructor(asked, request, defaults) {
    Object.assign(this, { asked, request, defaults });
  }

  feed(chunk) {
    Object.assign(this, { id: chunk.id, model: chunk.model, vote: chunk.tts ?? this.vote });
    for (const { delta, confidence, finish_reason } of chunk.choices) {
      this.text += delta.content ?? "";
      this.reasoning += delta.reasoning ?? "";
      this.refusal ??= delta.refusal;
      delta.tool_calls?.forEach((piece) => this.#addToCall(piece));
      if (finish_reason) this.confidence = confidence;
      for (const [name, known] of Object.entries(this.parts)) {
        this.parts[name] = [...(finish_reason ? [] : known), ...(confidence?.[name] ?? [])];
      }
    }
  }

  feedSca(reply) {
    Object.assign(this, { sca: reply, confidence: reply.confidence, text: reply.clusters[0]?.answer ?? "" });
  }

  // As the next request repeats it.
  get messages() {
    const content = this.text || (this.calls.length ? null : (this.refusal ?? ""));
    return [...this.asked, { role: "assistant", content, ...(this.calls.length && { tool_calls: this.calls }) }];
  }

  #addToCall({ index, id, function: piece }) {
    const call = (this.calls[index] ??= { id, type: "function", function: { name: "", arguments: "" } });
    for (const name of ["name", "arguments"]) call.function[name] += piece?.[name] ?? "";
  }
}
