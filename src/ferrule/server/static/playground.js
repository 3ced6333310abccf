// A conversation with a model, in any dialect.

import { events, get, send } from "./api.js";
import { DIALECTS } from "./dialects.js";
import { button, choice, count, field, form, h } from "./dom.js";
import { schemaEditor } from "./schemas.js";
import { snippets } from "./snippets.js";
import { cost } from "./usage.js";

export async function playground() {
  const model = choice((await get("v1/models")).data.map(({ id }) => id));
  const dialect = choice(Object.keys(DIALECTS));
  const limit = h("input", { type: "number", min: 1, value: 512 });
  const system = h("textarea", { rows: 2 });
  const editor = schemaEditor();
  const empty = h("p.faint", "Ask anything, or choose a schema and paste a text to extract from.");
  const transcript = h("div.stack.transcript", { role: "log", tabindex: 0 }, empty);
  const message = h("textarea", { rows: 3, required: true, onkeydown: sendOnEnter });
  const files = h("input", { type: "file", multiple: true });
  const submit = h("button.primary", "Send");
  const stop = button("Stop", () => running.abort());
  let history = [];
  let running;

  async function say() {
    const turn = { role: "user", text: message.value, files: await inlined(files.files) };
    const chosen = DIALECTS[dialect.value];
    const body = chosen.body({
      model: model.value,
      system: system.value,
      history: [...history, turn],
      schema: editor.schema(),
      limit: limit.valueAsNumber || undefined,
    });
    const earlier = history;
    setRunning(new AbortController());
    try {
      const began = performance.now();
      const reply = await send("POST", chosen.path, { ...body, stream: true }, running.signal);
      const view = h("div.turn");
      const names = turn.files.map(({ name }) => h("p.faint", name));
      empty.remove();
      transcript.append(h("div.turn.user", turn.text, names), view);
      message.value = files.value = "";
      const text = await show(reply, chosen, view, began, editor.schema() !== undefined);
      view.append(snippets(chosen, body));
      transcript.scrollTop = transcript.scrollHeight;
      if (text) earlier.push(turn, { role: "assistant", text });
    } finally {
      setRunning(null);
    }
  }

  function setRunning(controller) {
    running = controller;
    submit.disabled = Boolean(running);
    stop.hidden = !running;
  }

  function clear() {
    running?.abort();
    history = [];
    transcript.replaceChildren(empty);
  }

  setRunning(null);
  const actions = h("div.row", field("Images or files", files), button("Clear", clear), stop, submit);
  const composer = form("stack", say, field("Message", message), actions);
  const settings = h(
    "section.card",
    field("Model", model),
    h("div.row", field("Dialect", dialect), field("Output limit", limit)),
    field("System prompt", system),
  );
  const side = h("div.stack", settings, editor.view);
  return h("div.playground", h("section.card", transcript, composer), side);
}

function sendOnEnter(event) {
  if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
  event.preventDefault();
  event.target.form.requestSubmit();
}

function inlined(files) {
  const read = (file) =>
    new Promise((resolve, reject) => {
      const reader = new FileReader();
      reader.onload = () => resolve({ name: file.name, url: reader.result });
      reader.onerror = () => reject(reader.error);
      reader.readAsDataURL(file);
    });
  return Promise.all([...files].map(read));
}

/** Fills the view as the reply comes, and returns its text. */
async function show(reply, dialect, view, began, isJson) {
  const [answer, reasoning] = [h(isJson ? "pre.answer" : "p.answer"), h("pre")];
  const folded = h("details", { hidden: true }, h("summary.faint", "Reasoning"), reasoning);
  const facts = h("p.faint.facts", "Waiting…");
  view.append(folded, answer, facts);
  let first, ending;
  try {
    for await (const event of events(reply)) {
      if (event.error) throw new Error(event.error.message);
      const { text, reasoning: thought, end } = dialect.read(event);
      if (text || thought) [first, facts.textContent] = [first ?? performance.now(), ""];
      following(view.parentElement, () => {
        if (text) answer.append(text);
        if (thought) reasoning.append(thought);
      });
      folded.hidden &&= !thought;
      ending ||= end;
    }
    if (!ending) throw new Error("The connection ended before the reply did.");
    facts.textContent = await summary(ending, began, first, reply.headers.get("x-request-id"));
  } catch (error) {
    facts.replaceWith(error.name === "AbortError" ? h("p.faint", "Stopped.") : h("p.bad", error.message));
  }
  return answer.textContent;
}

/** Keeps the end in view, unless the reader has scrolled away from it. */
function following(box, change) {
  const atEnd = box && box.scrollHeight - box.scrollTop - box.clientHeight < 200;
  change();
  if (atEnd) box.scrollTop = box.scrollHeight;
}

async function summary({ input, output, cut }, began, first, id) {
  const speed = (output * 1000) / (performance.now() - began);
  const charge = (await get("v1/usage?days=1")).data.find((request) => request.id === id);
  return [
    `${count(input)} tokens in, ${count(output)} out`,
    charge && `cost ${cost(charge)}`,
    first && `first token in ${((first - began) / 1000).toFixed(2)} s`,
    `${speed.toFixed(0)} tokens/s overall`,
    cut && "cut at the output limit",
  ]
    .filter(Boolean)
    .join(" · ");
}
