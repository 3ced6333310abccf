// A request as code to copy. The key is left to the environment.

import { root } from "./api.js";
import { choice, copier, field, h } from "./dom.js";

const json = (body) => JSON.stringify(body, null, 2);
const PYTHON_WORDS = { true: "True", false: "False", null: "None" };

const curl = ({ path }, body) => `curl ${root}${path} \\
  -H "Authorization: Bearer $FERRULE_KEY" \\
  -H "Content-Type: application/json" \\
  --data-binary @- <<'JSON'
${json(body)}
JSON`;

function python({ sdk: [module, client, base, api] }, body) {
  const literal = json(body).replace(/"(?:[^"\\]|\\.)*"|\w+/g, (word) =>
    Object.hasOwn(PYTHON_WORDS, word) ? PYTHON_WORDS[word] : word,
  );
  return `import os

from ${module} import ${client}

client = ${client}(base_url="${root}${base}", api_key=os.environ["FERRULE_KEY"])
request = ${literal}
print(client.${api}.create(**request))`;
}

function javascript({ sdk: [module, client, base, api] }, body) {
  return `import ${client} from "${module === "openai" ? module : "@anthropic-ai/sdk"}";

const client = new ${client}({ baseURL: "${root}${base}", apiKey: process.env.FERRULE_KEY });
console.log(await client.${api}.create(${json(body)}));`;
}

const WRITERS = { curl, Python: python, JavaScript: javascript };

export function snippets(dialect, body) {
  const code = h("pre");
  const write = () => (code.textContent = WRITERS[language.value](dialect, body));
  const language = choice(Object.keys(WRITERS), { onchange: write });
  const controls = h("div.row", field("Language", language), copier(code));
  return h("details", { ontoggle: write }, h("summary.faint", "Request as code"), controls, code);
}
