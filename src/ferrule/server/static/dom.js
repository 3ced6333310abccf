// Building pages. Text only ever becomes text nodes, so no markup in it can take effect.

/** An element, from a name such as "p.faint", optional attributes, and children. */
export function h(name, ...children) {
  const [tag, ...classes] = name.split(".");
  const element = document.createElement(tag);
  element.classList.add(...classes);
  const attributes = children[0]?.constructor === Object ? children.shift() : {};
  for (const [key, value] of Object.entries(attributes)) {
    if (key.startsWith("on")) element.addEventListener(key.slice(2), value);
    else if (key === "style") Object.assign(element.style, value);
    else if (value !== false) element.setAttribute(key, value === true ? "" : value);
  }
  element.append(...children.flat().filter((child) => child !== null && child !== false));
  return element;
}

export const count = (number) => (number === null ? "unmetered" : number.toLocaleString());
export const field = (label, control) => h("label", label, control);
export const button = (label, onclick) => h("button", { type: "button", onclick }, label);
export const card = (title, actions, ...content) =>
  h("section.card", h("div.row.middle", h("h2", title), actions), content);

/** A list to choose from. Each option is a text, or a value and a text. */
export function choice(options, attributes = {}) {
  const pairs = options.map((option) => (Array.isArray(option) ? option : [option, option]));
  return h("select", attributes, pairs.map(([value, text]) => h("option", { value }, text)));
}

/** `columns` maps each heading to the function that gives a record's cell. */
export function table(records, columns) {
  if (!records.length) return h("p.faint", "None yet.");
  const headings = Object.keys(columns);
  const rows = records.map((record) => Object.values(columns).map((cell) => cell(record)));
  const numeric = (place) => rows.some((row) => typeof row[place] === "number");
  const cells = (tag, values) =>
    values.map((value, place) =>
      h(
        numeric(place) ? `${tag}.number` : tag,
        { "data-heading": headings[place] },
        typeof value === "number" ? count(value) : value,
      ),
    );
  const head = h("thead", h("tr", cells("th", headings)));
  const body = h("tbody", rows.map((row) => h("tr", cells("td", row))));
  return h("div.scroll", { tabindex: 0 }, h("table", head, body));
}

/** A form that shows why its `action`, given the named fields, has failed. */
export function form(name, action, ...content) {
  const problem = h("p.bad", { role: "alert" });
  let busy = false;
  async function onsubmit(event) {
    event.preventDefault();
    if (busy) return;
    [busy, problem.textContent] = [true, ""];
    try {
      await action(Object.fromEntries(new FormData(event.target)));
    } catch (error) {
      problem.textContent = error.message;
    }
    busy = false;
  }
  return h(`form.${name}`, { onsubmit }, ...content, problem);
}

/** A form in a dialog, which closes when its action has succeeded. */
export function ask(title, verb, action, ...content) {
  const done = async (fields) => {
    await action?.(fields);
    dialog.close();
  };
  const buttons = [h("button.primary", verb), action && button("Cancel", () => dialog.close())];
  const inner = form("card", done, h("h2", title), ...content, h("div.row", buttons));
  const dialog = h("dialog", { "aria-label": title, onclose: () => dialog.remove() }, inner);
  document.body.append(dialog);
  dialog.showModal();
}

export function copier(source) {
  return button("Copy", async ({ target }) => {
    getSelection().selectAllChildren(source);
    // Pages served over plain HTTP have no clipboard object.
    if (navigator.clipboard) await navigator.clipboard.writeText(source.textContent);
    else document.execCommand("copy");
    target.textContent = "Copied";
    setTimeout(() => (target.textContent = "Copy"), 1500);
  });
}
