// The filters. They and the current row are kept in the address, so a reload keeps both.

import { $, count } from "./shared.js";

const form = $("filters");
const saved = new URLSearchParams(location.hash.slice(1));
export const savedRow = saved.get("row");

export const current = () => Object.fromEntries([...new FormData(form)].filter(([, value]) => value));
export const address = (path, filters = current()) => `${path}?${new URLSearchParams(filters)}`;

export function set(filters) {
  for (const field of form.querySelectorAll("[name]")) {
    const value = filters[field.name] ?? "";
    if (field.options && ![...field.options].some((own) => own.value === value)) field.add(new Option(value));
    field.value = value;
  }
}

export function remember(row) {
  history.replaceState(null, "", `#${new URLSearchParams({ ...current(), ...(row == null ? {} : { row }) })}`);
  $("clear").hidden = !Object.keys(current()).length;
}

function refill(select, options) {
  select.replaceChildren(select.options[0], ...options);
  select.hidden = !options.length;
}

let patterns = [];
export function offer(choices) {
  const before = current();
  refill(form.elements.label, choices.labels.map((name) => new Option(name, name)));
  refill(form.elements.prediction, choices.predictions.map((name) => new Option(name, name)));
  patterns = choices.patterns;
  const title = (p) => `${count(p.rows)} ${p.label} → ${p.prediction}${p.systematic ? ", every time" : ""}`;
  refill($("patterns"), patterns.map((pattern, number) => new Option(title(pattern), number)));
  set(before);
}

export function onChange(changed) {
  form.onsubmit = (event) => event.preventDefault();
  form.elements.search.oninput = changed;
  form.onchange = ({ target }) => {
    if (!target.options) return;
    if (target === $("patterns")) {
      const { label, prediction, systematic } = patterns[target.value];
      set({ label, prediction, flag: systematic ? "systematic" : "flagged" });
      target.value = "";
    }
    target.blur(); // So that the keys work again.
    changed();
  };
  form.elements.search.onkeydown = (event) => {
    if (!["Enter", "Escape"].includes(event.key)) return;
    event.preventDefault();
    event.target.blur();
  };
  $("clear").onclick = () => (set({}), changed());
}

set(Object.fromEntries(saved));
