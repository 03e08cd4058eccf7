// Why a row has its suggestion, in words and in tables.

import { $, count, element, line, percent, sentences } from "./shared.js";

const INPUTS = { text: "its text", photo: "its photo", place: "its tagged place", geotag: "the places near it", time: "its time" };
const list = new Intl.ListFormat("en");

function reasons(item) {
  const { label, predicted_category: suggested, rows: inPattern } = item;
  if (item.cannot_tell) return "This post gives no clue to where it is, so the suggestion is only a guess.";
  const shares = Object.entries(INPUTS).map(([name, words]) => [words, item[`${name}_share`]]);
  const used = shares.filter(([, share]) => share >= 0.01).sort(([, a], [, b]) => b - a);
  return sentences(
    item.systematic && `In other places, names like this are ${suggested}. In this table nearly all are labelled ${label}`,
    !item.systematic && inPattern && `It is labelled ${label}, but the model is ${percent(item.confidence)} sure of ${suggested}`,
    inPattern > 1 && `This pattern has ${count(inPattern)} rows`,
    used.length && `The suggestion rests on ${list.format(used.map(([words, share]) => `${words} (${percent(share)})`))}`,
    item.text_photo_disagree && "Its text and its photo point to different categories",
  );
}

function section(title, findings, cells, className = "evidence") {
  const lines = findings.map((found) => line(cells(found)));
  return lines.length ? [element("h2", "", title), element("table", className, ...lines)] : [];
}

export function showEvidence(item) {
  $("reasons").textContent = reasons(item);
  $("reasons").classList.toggle("warning", item.cannot_tell);
  $("evidence").replaceChildren(
    ...section("Other rows with these words", item.parts, (p) => [p.part, p.category, `${p.agree} of ${p.total}`]),
    ...section("Similar rows", item.similar, (s) => [s.text, s.category, `${percent(s.likeness)} alike`]),
    ...section("Neighbours", item.neighbours, (n) => [n.text, n.category, `${n.metres} m`]),
    ...section("Columns", item.cells, (cell) => cell, "evidence cells"),
  );
}
