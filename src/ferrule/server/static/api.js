// The server's API. The key lasts as long as the tab.

export const root = new URL(".", location.href).href;

export const session = {
  get key() {
    return sessionStorage.getItem("key");
  },
  set key(key) {
    if (key) sessionStorage.setItem("key", key);
    else sessionStorage.removeItem("key");
  },
};

export async function send(method, path, body, signal) {
  const headers = { authorization: `Bearer ${session.key}`, "content-type": "application/json" };
  const text = typeof body === "string" ? body : JSON.stringify(body);
  const reply = await fetch(root + path, { method, headers, body: text, signal });
  if (reply.ok) return reply;
  const refusal = await reply.json().catch(() => ({}));
  const { message = `Status ${reply.status}`, details } = refusal.error ?? {};
  throw new Error(details?.hint ? `${message}. ${details.hint}` : message);
}

export const call = async (...request) => (await send(...request)).json();
export const get = (path) => call("GET", path);

/** The data of each server-sent event. */
export async function* events(reply) {
  const reader = reply.body.pipeThrough(new TextDecoderStream()).getReader();
  let rest = "";
  for (let read; !(read = await reader.read()).done; ) {
    const lines = (rest + read.value).split("\n");
    rest = lines.pop();
    for (const line of lines) if (line.startsWith("data: {")) yield JSON.parse(line.slice(6));
  }
}
