// A row's text, photos and map.

import { $, element, request, settings } from "./shared.js";

const COLOURS = { current: "#c2410c", suggested: "#15803d", labelled: "#475569", blank: "#b6c0cc" };
const NAMED = 8;
let map, markers, dots = [];

function makeMap() {
  map = L.map("map", { keyboard: false, zoomControl: false, fadeAnimation: false, maxZoom: 21, attributionControl: !!settings.tiles });
  L.control.zoom({ position: "bottomright" }).addTo(map); // The map's top moves with the heading.
  L.control.scale({ imperial: false }).addTo(map);
  if (settings.tiles) {
    const options = { attribution: settings.credit, maxNativeZoom: 19, maxZoom: 21 };
    L.tileLayer(settings.tiles, options).addTo(map);
  }
  markers = L.layerGroup().addTo(map);
  map.on("zoomend", placeNames);
}

// The place's name comes first. A neighbour's stays up only where it covers nothing.
function placeNames() {
  const overlap = (a, b) => a.left < b.right && b.left < a.right && a.top < b.bottom && b.top < a.bottom;
  const frame = $("map").getBoundingClientRect();
  const taken = dots.slice(0, 1).map(({ dot }) => dot.getElement().getBoundingClientRect());
  dots.forEach(({ dot, label }, rank) => {
    const options = rank ? { direction: "right" } : { direction: "top", offset: [0, -8], className: "current" };
    dot.unbindTooltip();
    if (taken.length <= NAMED + 1) {
      const tooltip = dot.bindTooltip(label, { ...options, permanent: true }).getTooltip();
      const box = tooltip.getElement().getBoundingClientRect();
      const isInside = box.left > frame.left && box.right < frame.right && box.top > frame.top && box.bottom < frame.bottom;
      if (!rank || (isInside && !taken.some((other) => overlap(box, other)))) return taken.push(box);
    }
    dot.unbindTooltip().bindTooltip(label.cloneNode(true), options);
  });
}

function showMap({ position: place, around }, suggested, open) {
  $("map-box").hidden = !place;
  if (!place) return;
  if (!map) makeMap();
  // Degrees east of the place, the short way round, for places across the 180th meridian.
  const at = ({ lon, lat }) => [lat, place.lon + ((((lon - place.lon) % 360) + 540) % 360) - 180];
  const reach = Math.max(30, ...around.slice(0, 2 * NAMED).map((p) => map.distance(at(place), at(p))));
  dots = [];
  markers.clearLayers();
  map.invalidateSize().fitBounds(L.latLng(at(place)).toBounds(2 * reach), { animate: false });
  dots = [place, ...around].map((other, rank) => {
    const kind = !other.category ? "blank" : other.category === suggested ? "suggested" : "labelled";
    const look = { radius: rank ? 6 : 10, fillColor: COLOURS[rank ? kind : "current"], fillOpacity: 1 };
    const dot = L.circleMarker(at(other), { ...look, color: "white", weight: 1.5 }).addTo(markers);
    if (open && rank) dot.on("click", () => open(other.row));
    return { dot, label: element("span", "", other.name, element("small", "", other.category ?? "")) };
  });
  placeNames();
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

// `open` is given the row of a dot that was clicked.
export function showContext(item, suggested, open) {
  $("text").textContent = item.text || "(no text)";
  $("text").classList.toggle("long", item.text.length > 80);
  $("details").textContent = [
    (item.tags ?? []).map((tag) => `#${tag}`).join(" "),
    item.place && `Tagged place: ${item.place}`,
    item.sign_text && `Read from the sign: ${item.sign_text}`,
    item.photo_description && `Alt text: ${item.photo_description}`,
    item.time && `Time: ${item.time.replace("T", " ")}`,
  ].filter(Boolean).join("\n");
  $("photos").classList.toggle("signs", "sign_text" in item);
  showPhotos(item);
  showMap(item, suggested, open);
}
