// Signing in, and moving between the pages.

import { admin } from "./admin.js";
import { get, session } from "./api.js";
import { button, field, form, h } from "./dom.js";
import { playground } from "./playground.js";
import { usage } from "./usage.js";

const logo = () => h("h1", h("img", { src: "console/icon.svg", alt: "" }), "Ferrule");

function entrance() {
  session.key = null;
  const input = h("input", { name: "key", type: "password", required: true, autocomplete: "off" });
  const hint = "The server printed the owner's key when it first started.";
  const content = [logo(), field("API key", input), h("button.primary", "Sign in")];
  const signIn = ({ key }) => enter(key.replace(/[^!-~]/g, ""));
  document.body.replaceChildren(h("main", form("card.entrance", signIn, content, h("p.faint", hint))));
  input.focus();
}

async function enter(key) {
  session.key = key;
  const account = await get("v1/account");
  let kept; // A conversation outlasts a look at the other pages.
  const pages = {
    Playground: async () => (kept ??= await playground()),
    Usage: () => usage(account),
    ...(account.admin && { Admin: admin }),
  };
  const links = Object.keys(pages).map((name) => h("a", { href: `#${name.toLowerCase()}` }, name));
  const main = h("main");
  const signOut = button("Sign out", () => {
    session.key = null;
    location.reload();
  });
  const who = h("div.row.middle", h("span.faint.who", account.name), signOut);
  document.body.replaceChildren(h("header", logo(), h("nav", links), who), main);

  window.onhashchange = async () => {
    const link = links.find(({ hash }) => hash === location.hash) ?? links[0];
    for (const other of links) other.ariaCurrent = other === link ? "page" : null;
    document.title = `${link.text} - Ferrule`;
    const page = await pages[link.text]().catch((error) => h("p.bad.card", error.message));
    if (link.ariaCurrent) main.replaceChildren(page);
  };
  await window.onhashchange();
}

if (session.key) enter(session.key).catch(entrance);
else entrance();
