// The JavaScript SDKs ask for an answer in the shape of a Zod schema, whole and streamed.
import assert from "node:assert/strict";
import Anthropic from "@anthropic-ai/sdk";
import { zodOutputFormat } from "@anthropic-ai/sdk/helpers/zod";
import OpenAI from "openai";
import { zodResponseFormat, zodTextFormat } from "openai/helpers/zod";
import { z } from "zod";

const { FERRULE_URL: url, FERRULE_KEY: apiKey, FERRULE_MODEL: model } = process.env;
const openai = new OpenAI({ baseURL: `${url}/v1`, apiKey, maxRetries: 0 });
const anthropic = new Anthropic({ baseURL: url, apiKey, maxRetries: 0 });

const Person = z.object({ name: z.string(), age: z.number().int().min(0).max(150) });
const messages = [{ role: "user", content: "Ada is 36 years old. Give her name and age." }];
const common = { model, messages, max_tokens: 100 };
const chat = { ...common, response_format: zodResponseFormat(Person, "person") };
const message = { ...common, output_config: { format: zodOutputFormat(Person) } };
const response = {
  model,
  input: messages,
  max_output_tokens: 100,
  text: { format: zodTextFormat(Person, "person") },
};

const cases = {
  "openai, Chat": [
    () => openai.chat.completions.parse(chat),
    () => openai.chat.completions.stream(chat).finalChatCompletion(),
    (reply) => reply.choices[0].message.parsed,
  ],
  "openai, Responses": [
    () => openai.responses.parse(response),
    () => openai.responses.stream(response).finalResponse(),
    (reply) => reply.output_parsed,
  ],
  "@anthropic-ai/sdk, Messages": [
    () => anthropic.messages.parse(message),
    () => anthropic.messages.stream(message).finalMessage(),
    (reply) => reply.parsed_output,
  ],
};

for (const [name, [whole, streamed, answer]] of Object.entries(cases)) {
  for (const [mode, ask] of Object.entries({ whole, streamed })) {
    try {
      assert.deepEqual(answer(await ask()), { name: "Ada", age: 36 });
      console.log(`ok      ${name}, ${mode}`);
    } catch (error) {
      console.log(`FAILED  ${name}, ${mode}: ${error}`);
      process.exitCode = 1;
    }
  }
}
