// What the review and the rating pages share. Text from a table only ever becomes a text node.

export const $ = (id) => document.getElementById(id);

export function element(tag, className, ...children) {
  const node = document.createElement(tag);
  node.className = className;
  node.append(...children);
  return node;
}

export function say(message) {
  $("message").textContent = message;
}

export async function request(path, body) {
  const post = { method: "POST", headers: { "Content-Type": "application/json" } };
  const response = await fetch(path, body && { ...post, body: JSON.stringify(body) }).catch(() => {
    throw new Error("placekind has stopped, so this was not saved. All before it was.");
  });
  if (response.ok) return response;
  const { detail } = await response.json().catch(() => ({}));
  throw new Error(typeof detail === "string" ? detail : `Not done (error ${response.status}).`);
}

export const ask = async (path, body) => (await request(path, body)).json();

// Steps run one after another, so that a quick key acts on the row that the one before it brought.
let steps = Promise.resolve();
export function inTurn(step) {
  steps = steps.then(() => (say(""), step())).catch((error) => say(error.message));
}

export function onKeys(actions) {
  document.addEventListener("keydown", (event) => {
    const action = actions[event.key.toLowerCase()];
    const isTyping = event.target.matches("input[type=text]");
    const isForControl = event.key === "Enter" && event.target.matches("button, a");
    const isShortcut = event.ctrlKey || event.metaKey || event.altKey;
    if (!action || isTyping || isForControl || isShortcut) return;
    event.preventDefault();
    if (!event.repeat || event.key.startsWith("Arrow")) action();
  });
}

export const settings = await ask("settings");

const COLOURS = { own: "#c2410c", suggested: "#15803d", labelled: "#475569", blank: "#b6c0cc" };
const NAMED = 8;
let map, markers;

function showMap({ place, around }, suggested) {
  $("map-box").hidden = !place;
  if (!place) return;
  if (!map) {
    map = L.map("map", { keyboard: false, maxZoom: 21, attributionControl: !!settings.tiles });
    L.control.scale({ imperial: false }).addTo(map);
    if (settings.tiles) {
      const options = { attribution: settings.credit, maxNativeZoom: 19, maxZoom: 21 };
      L.tileLayer(settings.tiles, options).addTo(map);
    }
    markers = L.layerGroup().addTo(map);
  }
  // Degrees east of the place, the short way round, for places across the 180th meridian.
  const at = ({ lon, lat }) => [lat, place.lon + ((((lon - place.lon) % 360) + 540) % 360) - 180];
  const dot = (point, radius, fillColor) =>
    L.circleMarker(at(point), { radius, fillColor, fillOpacity: 1, color: "white", weight: 1.5 });
  const reach = Math.max(30, ...around.slice(0, 2 * NAMED).map((p) => map.distance(at(place), at(p))));
  markers.clearLayers();
  map.invalidateSize().fitBounds(L.latLng(at(place)).toBounds(2 * reach), { animate: false });
  const taken = [];
  for (const other of around) {
    const kind = !other.category ? "blank" : other.category === suggested ? "suggested" : "labelled";
    const label = element("span", "", other.name, element("small", "", other.category ?? ""));
    const { x, y } = map.latLngToContainerPoint(at(other));
    const isClear = taken.every((spot) => Math.abs(spot.x - x) > 170 || Math.abs(spot.y - y) > 30);
    const permanent = isClear && taken.length < NAMED && !!other.category;
    if (permanent) taken.push({ x, y });
    dot(other, 6, COLOURS[kind]).bindTooltip(label, { permanent, direction: "right" }).addTo(markers);
  }
  dot(place, 10, COLOURS.own).addTo(markers);
}

function showPhotos({ row, photos }) {
  const frames = Array.from({ length: photos }, (_, number) => {
    const image = Object.assign(new Image(), { alt: `Photo ${number + 1}` });
    image.src = `photos/${row}/${number}`;
    image.onerror = () =>
      request(image.src).catch((error) => image.replaceWith(element("p", "note", error.message)));
    return image;
  });
  $("photos").replaceChildren(...frames);
}

export function showContext(item, suggested) {
  $("text").textContent = item.text || "(no text)";
  $("text").classList.toggle("long", item.text.length > 80);
  showPhotos(item);
  showMap(item, suggested);
}
