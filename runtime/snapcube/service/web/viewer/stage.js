// The picture, and where zooming and panning put it.

import { $, clamp, sentence, write } from "./page.js";
import { set, state, watch } from "./state.js";

const MOST_PX = 48; // on screen, for one of the picture's pixels
const BLOCKY_PX = 4;

/** The picture's `scale` and its `corner` in the stage, with the part of it that shows. Null without one. */
export function placement() {
  const { picture, room, zoom } = state;
  if (!picture?.bitmap) return null;
  const { size, zoomed } = picture;
  const fit = Math.min(room[0] / size[0], room[1] / size[1]);
  const scale = zoomed ? 1 / devicePixelRatio : fit * zoom.factor;
  const sides = size.map((side) => side * scale);
  const corner = sides.map((side, axis) => {
    const spare = room[axis] - side;
    return Math.round(spare >= 0 ? spare / 2 : clamp(room[axis] / 2 - zoom.centre[axis] * side, spare, 0));
  });
  const visible = { corner: corner.map((at) => Math.max(at, 0)), sides: sides.map((side, axis) => Math.min(side, room[axis])) };
  return { size, fit, scale, sides, corner, visible };
}

/** The picture's pixel at a point of the stage. */
export function pixelAt(point) {
  const { corner, scale, size } = placement();
  return point.map((at, axis) => clamp(Math.floor((at - corner[axis]) / scale), 0, size[axis] - 1));
}

/** Zooms by `ratio`, and moves what is at the stage's point `from` to `to`. */
export function move(ratio, from = state.room.map((side) => side / 2), to = from) {
  const place = placement();
  if (!place || state.picture.zoomed) return;
  const factor = clamp(state.zoom.factor * ratio, 1, Math.max(MOST_PX / place.fit, 1));
  const centre = place.sides.map((side, axis) => {
    const share = (from[axis] - place.corner[axis]) / side;
    return share + (state.room[axis] / 2 - to[axis]) / ((side * factor) / state.zoom.factor);
  });
  set({ zoom: { factor, centre } });
}

function put(canvas, { corner: [left, top], sides: [width, height] }) {
  for (const [name, value] of Object.entries({ left, top, width, height })) canvas.style[name] = `${value}px`;
}

new ResizeObserver(([{ contentRect }]) => set({ room: [contentRect.width, contentRect.height] })).observe($("stage"));

let drawn = null;
watch(({ picture, serial }) => {
  const place = placement();
  $("picture").hidden = $("overlay").hidden = !place;
  write("note", sentence(picture ? (picture.problem ?? picture.prompt ?? "") : "waiting for a frame"));
  $("note").classList.toggle("prompt", Boolean(place));
  Object.assign($("stage").dataset, { mode: picture?.mode ?? "", frame: picture?.info?.frame ?? "" });
  $("stage").ariaBusy = picture?.serial !== serial;
  if (!place) return;
  if (drawn !== picture.bitmap) {
    drawn = picture.bitmap;
    Object.assign($("picture"), { width: drawn.width, height: drawn.height }).getContext("2d").drawImage(drawn, 0, 0);
  }
  put($("picture"), place);
  put($("overlay"), place.visible);
  $("picture").classList.toggle("blocky", Boolean(picture.zoomed) || place.scale >= BLOCKY_PX);
});
