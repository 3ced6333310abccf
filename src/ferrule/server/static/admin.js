// Accounts, keys and the state of the models.

import { call, get } from "./api.js";
import { ask, button, card, choice, copier, field, h, table } from "./dom.js";

const amount = (label, name, more) => field(label, h("input", { name, type: "number", ...more }));
const amounts = (more) => h("div.row", amount("Tokens", "tokens", more), amount("Calls", "calls", more));
const numbers = ({ tokens, calls }) => ({ tokens: Number(tokens), calls: Number(calls) });
const text = (label, name, more) => field(label, h("input", { name, autocomplete: "off", ...more }));
const of = ({ name }) => `admin/accounts/${encodeURIComponent(name)}`;

export async function admin() {
  const page = h("div.stack");

  async function load() {
    const lists = ["accounts", "keys", "models", "plans"].map((name) => get(`admin/${name}`));
    const [accounts, keys, models, plans] = (await Promise.all(lists)).map(({ data }) => data);
    page.replaceChildren(
      card("Models", button("Refresh", load), modelTable(models)),
      card("Accounts", button("New account", () => newAccount(plans, change)), accountTable(accounts, plans, change)),
      card("Keys", null, keyTable(keys, change)),
    );
  }

  async function change(...request) {
    const result = await call(...request);
    await load();
    return result;
  }

  await load();
  return page;
}

function modelTable(models) {
  const up = (replicas) => `${replicas.filter(Boolean).length} of ${replicas.length} up`;
  return table(models, {
    Model: ({ id }) => id,
    State: ({ state }) => h(["ready", "unloaded"].includes(state) ? "span.good" : "span.bad", state),
    Running: ({ running }) => running,
    Queue: ({ waiting }) => waiting,
    "Cache hits": ({ cache_hit_rate: rate }) => (rate === null ? "–" : `${(100 * rate).toFixed(0)}%`),
    Replicas: ({ replicas }) => (Object.keys(replicas).length ? up(Object.values(replicas)) : "embedded"),
  });
}

function accountTable(accounts, plans, change) {
  return table(accounts, {
    Name: ({ name }) => name,
    Tokens: ({ tokens }) => tokens ?? "unmetered",
    Calls: ({ calls }) => calls ?? "unmetered",
    Plan: ({ plan }) => plan ?? "–",
    State: ({ suspended, admin }) => (suspended ? h("span.bad", "suspended") : admin ? "admin" : "active"),
    Actions: (account) =>
      h(
        "div.row",
        button("Top up", () => topUp(account, change)),
        button("New key", () => newKey(account, change)),
        button("Edit", () => edit(account, plans, change)),
      ),
  });
}

function keyTable(keys, change) {
  const revoke = ({ id }) =>
    ask(`Revoke ${id}?`, "Revoke", () => change("DELETE", `admin/keys/${id}`), h("p", "This cannot be undone."));
  return table(keys, {
    Key: ({ id }) => h("code", id),
    Account: ({ account }) => account,
    Label: ({ label }) => label,
    Models: ({ models }) => models?.join(", ") ?? "all",
    Created: ({ created }) => new Date(created).toLocaleDateString(),
    Actions: (key) => (key.revoked ? h("span.faint", "revoked") : button("Revoke", () => revoke(key))),
  });
}

function planField(plans, current = "") {
  const names = new Set([...plans.map(({ name }) => name), current].filter(Boolean));
  const select = choice([["", "None"], ...names], { name: "plan" });
  select.value = current;
  return field("Plan", select);
}

function newAccount(plans, change) {
  const create = (sent) => change("POST", "admin/accounts", { ...sent, ...numbers(sent) });
  ask("New account", "Create", create, text("Name", "name", { required: true }), amounts({ min: 0 }), planField(plans));
}

function topUp(account, change) {
  // If the reply is lost and the form is sent again, it still credits once.
  const once = `console-${crypto.getRandomValues(new BigUint64Array(1))[0].toString(16)}`;
  async function credit(sent) {
    const body = { ...numbers(sent), reference: sent.reference || once };
    const { credited } = await change("POST", `${of(account)}/topups`, body);
    if (!credited && sent.reference) throw new Error("That reference was credited before.");
  }
  const hint = h("p.faint", "A negative amount is a correction.");
  ask(`Top up ${account.name}`, "Add", credit, amounts(), text("Reference (optional)", "reference"), hint);
}

function newKey(account, change) {
  async function create({ label, models }) {
    const ids = models.split(",").map((id) => id.trim()).filter(Boolean);
    const { key } = await change("POST", `${of(account)}/keys`, { label, models: ids.length ? ids : null });
    const shown = h("pre.secret", key);
    ask("The key, shown this once", "Done", null, shown, copier(shown));
  }
  const fields = [text("Label", "label"), text("Only these models, with commas between (optional)", "models")];
  ask(`New key for ${account.name}`, "Create", create, fields);
}

function edit(account, plans, change) {
  const state = choice(["active", "suspended"], { name: "state" });
  state.selectedIndex = Number(account.suspended);
  const save = (sent) => change("PATCH", of(account), { plan: sent.plan, suspended: sent.state !== "active" });
  ask(`Edit ${account.name}`, "Save", save, planField(plans, account.plan ?? ""), field("State", state));
}
