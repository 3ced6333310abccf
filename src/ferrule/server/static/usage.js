// The balance, and what has been spent.

import { get, send } from "./api.js";
import { button, card, choice, count, field, h, table } from "./dom.js";

const DAYS = 30;
const MEASURES = { "Cost in tokens": "cost_tokens", "Cost in calls": "cost_calls", Requests: "requests" };

export const cost = ({ cost_calls, cost_tokens }) =>
  cost_calls ? `${count(cost_calls)} call` : `${count(cost_tokens)} tokens`;

export async function usage({ admin }) {
  const report = h("div.stack");
  const scopes = [["v1/usage", "This account"], ["admin/usage", "All accounts"]];
  const scope = choice(scopes, { onchange: load });
  const measure = choice(Object.keys(MEASURES), { onchange: load });

  async function load() {
    const { data, days } = await get(`${scope.value}?days=${DAYS}&limit=50`);
    const by = (key) => totals(days, key, MEASURES[measure.value]);
    report.replaceChildren(
      h("div.columns", card("By day", null, byDay(by("day"))), card("By model", null, shares(by("model")))),
      card("Recent requests", null, requests(data, scope.selectedIndex > 0)),
    );
  }

  async function download() {
    const reply = await send("GET", `${scope.value}?days=${DAYS}&format=csv`);
    const href = URL.createObjectURL(new Blob(["\ufeff", await reply.blob()]));
    h("a", { href, download: "usage.csv" }).click();
    URL.revokeObjectURL(href);
  }

  const [account] = await Promise.all([get("v1/account"), load()]);
  const controls = [admin && field("Whose", scope), field("Chart", measure), button("Export CSV", download)];
  return h("div.stack", balance(account), h("div.row", controls), report);
}

function balance({ tokens, held, calls, plan, allowance_tokens, allowance_calls, renews }) {
  const figure = (title, value, note) => h("div.card", h("p.faint", title), h("strong", value), h("p.faint", note));
  const brief = { dateStyle: "medium", timeStyle: "short" };
  const renewal = renews ? `, renews ${new Date(renews).toLocaleString([], brief)}` : "";
  return h(
    "div.figures",
    figure("Tokens to spend", count(tokens), held ? `${count(held)} more are held` : ""),
    figure("Calls to spend", count(calls), ""),
    plan
      ? figure("Allowance left", count(allowance_tokens), `and ${count(allowance_calls)} calls, on ${plan}${renewal}`)
      : figure("Allowance", "no plan", ""),
  );
}

function totals(days, key, measure) {
  const sums = new Map();
  for (const day of days) sums.set(day[key], (sums.get(day[key]) ?? 0) + day[measure]);
  return sums;
}

function byDay(sums) {
  const dates = Array.from({ length: DAYS }, (_, place) =>
    new Date(Date.now() - (DAYS - 1 - place) * 86_400_000).toISOString().slice(0, 10),
  );
  const most = Math.max(0, ...sums.values());
  const bars = dates.map((date) => {
    const sum = sums.get(date) ?? 0;
    const height = `${(100 * sum) / (most || 1)}%`;
    return h("div.bar", { title: `${date}: ${count(sum)}`, style: { height } });
  });
  const spoken = [...sums].map(([date, sum]) => `${date}: ${sum}`).join(", ") || "Nothing";
  return h(
    "div",
    h("p.faint", `Highest day: ${count(most)}`),
    h("div.days", { role: "img", "aria-label": spoken }, bars),
    h("p.faint.apart", h("span", dates[0]), h("span", "Today, in UTC")),
  );
}

function shares(sums) {
  const sorted = [...sums].sort((a, b) => b[1] - a[1]);
  const bars = sorted.map(([model, sum]) =>
    h(
      "div",
      h("p.faint.apart", h("span", model), h("span", count(sum))),
      h("div.bar", { style: { width: `${(100 * sum) / (sorted[0][1] || 1)}%` } }),
    ),
  );
  return bars.length ? h("div.stack.shares", bars) : h("p.faint", "None yet.");
}

function requests(data, ofAll) {
  return table(data, {
    Time: ({ time }) => new Date(time).toLocaleString(),
    ...(ofAll && { Account: ({ account }) => account }),
    Model: ({ model }) => model,
    Status: ({ status }) => h(status === "completed" ? "span.good" : "span.bad", status),
    Cost: cost,
    Input: ({ input_tokens }) => input_tokens,
    Cached: ({ cached_tokens }) => cached_tokens,
    Output: ({ output_tokens }) => output_tokens,
  });
}
