// The schema editor, which asks the server what it would enforce.

import { call } from "./api.js";
import { choice, field, h } from "./dom.js";

const record = (properties) => ({
  type: "object",
  properties,
  required: Object.keys(properties),
  additionalProperties: false,
});

const EXAMPLES = {
  None: null,
  Person: record({ name: { type: "string" }, age: { type: "integer", minimum: 0 } }),
  Invoice: record({
    vendor: { type: "string" },
    date: { type: "string", format: "date" },
    total: { type: "number", description: "The amount to pay" },
  }),
  Sentiment: record({
    sentiment: { enum: ["positive", "neutral", "negative"] },
    topics: { type: "array", items: { type: "string" }, uniqueItems: true, maxItems: 5 },
  }),
};

// Numbers go to the server as they were typed, where the browser can do that.
const exactly = (_, value, context) =>
  typeof value === "number" && JSON.rawJSON ? JSON.rawJSON(context.source) : value;

export function schemaEditor() {
  const placeholder = "Paste a JSON Schema, or leave this empty for free text.";
  const text = h("textarea.code", { rows: 12, spellcheck: "false", placeholder, oninput: changed });
  const report = h("div.stack", { role: "status" });
  const examples = choice(Object.keys(EXAMPLES), {
    onchange({ target: { value } }) {
      text.value = EXAMPLES[value] ? JSON.stringify(EXAMPLES[value], null, 2) : "";
      changed();
    },
  });
  let timer;

  function changed() {
    clearTimeout(timer);
    timer = setTimeout(check, 250);
  }

  function schema() {
    try {
      return text.value.trim() ? JSON.parse(text.value, exactly) : undefined;
    } catch (error) {
      throw new Error(`The schema is not JSON: ${error.message}`);
    }
  }

  async function findings() {
    if (schema() === undefined) return [];
    const found = await call("POST", "v1/schemas/check", { schema: schema() });
    const line = (title, words) => h("p.faint", title, h("br"), words.join(", ") || "Nothing");
    return [
      line(h("b.good", "Enforced while decoding"), found.enforced_while_decoding),
      line(h("b", "Checked afterwards"), found.checked_afterwards),
    ];
  }

  async function check() {
    const asked = text.value;
    const lines = await findings().catch((error) => [h("p.bad", error.message)]);
    if (asked === text.value) report.replaceChildren(...lines);
  }

  const view = h("section.card", field("Example schema", examples), field("JSON Schema", text), report);
  return { view, schema };
}
