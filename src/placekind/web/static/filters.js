// The filters. They and the current row are kept in the address, so a reload keeps both.

import { $, count, settings } from "./shared.js";

const MILLISECONDS_BETWEEN_LETTERS = 1000;
const form = $("filters");
const saved = new URLSearchParams(location.hash.slice(1));
export const savedRow = saved.get("row");

// The server undoes only this tab's decisions. A copy of the tab inherits its storage, but not its name.
const isReload = performance.getEntriesByType("navigation")[0]?.type === "reload";
const tab = (sessionStorage.tab = (isReload && sessionStorage.tab) || Math.random().toString(36).slice(2));

export const current = () => Object.fromEntries([...new FormData(form)].filter(([, value]) => value));
export const address = (path, filters = current()) => `${path}?${new URLSearchParams({ ...filters, tab })}`;

export function set(filters) {
  for (const field of form.querySelectorAll("[name]")) {
    const value = filters[field.name] ?? "";
    if (field.options && ![...field.options].some((option) => option.value === value)) field.add(new Option(value));
    field.value = value;
  }
}

export function remember(row) {
  history.replaceState(null, "", `#${new URLSearchParams({ ...current(), ...(row == null ? {} : { row }) })}`);
  $("clear").disabled = !Object.keys(current()).length;
}

function refill(name, options) {
  const select = form.elements[name];
  select.replaceChildren(select.options[0], ...options);
  select.disabled = !options.length;
}

export function offer(choices) {
  const before = current();
  for (const name of ["label", "prediction"]) refill(name, choices[name].map((value) => new Option(value, value)));
  const title = (p) => `${count(p.rows)} ${p.label} → ${p.prediction}${p.systematic ? ", every time" : ""}`;
  refill("pattern", choices.patterns.map((pattern) => new Option(title(pattern), pattern.pattern)));
  set(before);
}

// Browsers match typed letters only with the start of an option, and "bank" should find amenity=bank.
function findByLetters(select, letters) {
  const words = (option) => ` ${option.text.toLowerCase().replace(/[^\p{L}\p{N}]+/gu, " ")} `;
  const [options, wanted] = [[...select.options], words({ text: letters })];
  const found = options.find((o) => words(o).endsWith(wanted)) ?? options.find((o) => words(o).includes(wanted.trimEnd()));
  if (found) select.value = found.value;
}

export function onChange(changed) {
  let letters = "";
  let lastKey; // Of the filter in use. None, if it was the pointer that chose it.
  form.onsubmit = (event) => event.preventDefault();
  form.onpointerdown = () => (lastKey = undefined);
  form.elements.search.oninput = changed;
  form.onchange = ({ target }) => {
    if (!target.options) return;
    if (!lastKey) target.blur(); // Under the keyboard it keeps the focus, or letters would be shortcuts.
    changed();
  };
  form.onkeydown = (event) => {
    const { target, key } = event;
    if (!(target === lastKey?.target && event.timeStamp - lastKey.timeStamp < MILLISECONDS_BETWEEN_LETTERS)) letters = "";
    lastKey = { target, timeStamp: event.timeStamp };
    const isLetter = key.length === 1 && (key !== " " || letters) && !event.ctrlKey && !event.metaKey;
    if (target.name && ["Enter", "Escape"].includes(key)) target.blur();
    else if (target.options && isLetter) (findByLetters(target, (letters += key)), changed());
    else return;
    event.preventDefault();
  };
  $("clear").onclick = () => (set({}), changed());
}

if (settings.places) form.querySelector("[value=no_clue]").remove();
set(Object.fromEntries(saved));
