// How each dialect is asked, and what each event of its stream adds to a reply.

const isImage = (file) => file.url.startsWith("data:image/");
const turns = (history, text, attached) =>
  history.map(({ role, text: said, files = [] }) => ({
    role,
    content: files.length ? [...files.map(attached), { type: text, text: said }] : said,
  }));

const chat = {
  path: "v1/chat/completions",
  sdk: ["openai", "OpenAI", "v1", "chat.completions"],
  body: ({ model, system, history, schema, limit }) => ({
    model,
    messages: [
      ...(system ? [{ role: "system", content: system }] : []),
      ...turns(history, "text", (file) =>
        isImage(file)
          ? { type: "image_url", image_url: { url: file.url } }
          : { type: "file", file: { filename: file.name, file_data: file.url } },
      ),
    ],
    max_tokens: limit,
    response_format: schema && { type: "json_schema", json_schema: { name: "answer", schema } },
  }),
  read: ({ choices: [{ delta, finish_reason }], usage }) => ({
    text: delta.content,
    reasoning: delta.reasoning_content,
    end: usage && {
      input: usage.prompt_tokens,
      output: usage.completion_tokens,
      cut: finish_reason === "length",
    },
  }),
};

const responses = {
  path: "v1/responses",
  sdk: ["openai", "OpenAI", "v1", "responses"],
  body: ({ model, system, history, schema, limit }) => ({
    model,
    instructions: system || undefined,
    input: turns(history, "input_text", (file) =>
      isImage(file)
        ? { type: "input_image", image_url: file.url }
        : { type: "input_file", filename: file.name, file_data: file.url },
    ),
    max_output_tokens: limit,
    store: false,
    text: schema && { format: { type: "json_schema", name: "answer", schema } },
  }),
  read: ({ type, delta, response }) => ({
    text: type === "response.output_text.delta" && delta,
    reasoning: type === "response.reasoning_summary_text.delta" && delta,
    end: ["completed", "incomplete"].includes(response?.status) && {
      input: response.usage.input_tokens,
      output: response.usage.output_tokens,
      cut: response.status === "incomplete",
    },
  }),
};

const messages = {
  path: "v1/messages",
  sdk: ["anthropic", "Anthropic", "", "messages"],
  body: ({ model, system, history, schema, limit }) => ({
    model,
    system: system || undefined,
    messages: turns(history, "text", (file) => {
      const [, media_type, data] = file.url.match(/^data:(.*?);base64,(.*)$/);
      const type = isImage(file) ? "image" : "document";
      return { type, source: { type: "base64", media_type, data } };
    }),
    max_tokens: limit,
    output_config: schema && { format: { type: "json_schema", schema } },
  }),
  read: ({ type, delta, usage }) => ({
    text: delta?.text,
    reasoning: delta?.thinking,
    end: type === "message_delta" && {
      input: usage.input_tokens + usage.cache_read_input_tokens,
      output: usage.output_tokens,
      cut: delta.stop_reason === "max_tokens",
    },
  }),
};

export const DIALECTS = { "Chat Completions": chat, Responses: responses, Messages: messages };
