// What is drawn over the picture: picks, logged regions, apertures and the pointer.

import { $, clamp, ink, surface } from "./page.js";
import { pendingBox, pickLabel } from "./picks.js";
import { placement } from "./stage.js";
import { watchValue } from "./state.js";

const TAG_PX = 16;
const LONGEST_TAG = 16;

function drawTag(context, x, y, text, colour) {
  const label = text.length > LONGEST_TAG ? `${text.slice(0, LONGEST_TAG - 1)}…` : text;
  const width = Math.max(context.measureText(label).width + 8, TAG_PX);
  const { clientWidth, clientHeight } = context.canvas;
  const [left, top] = [clamp(x, 0, clientWidth - width), clamp(y, 0, clientHeight - TAG_PX)];
  context.fillStyle = colour;
  context.beginPath();
  context.roundRect(left, top, width, TAG_PX, 4);
  context.fill();
  context.fillStyle = "#000";
  context.fillText(label, left + width / 2, top + 8.5);
}

function drawPick(context, [x, y, width, height], colour, label) {
  const { clientWidth, clientHeight } = context.canvas;
  if (x + width < 0 || y + height < 0 || x > clientWidth || y > clientHeight) return;
  context.beginPath();
  if (Math.max(width, height) < 10) context.arc(x + width / 2, y + height / 2, 6, 0, 2 * Math.PI);
  else context.rect(x, y, width, height);
  for (const [strokeStyle, lineWidth] of [["#000a", 4], [colour, 2]]) Object.assign(context, { strokeStyle, lineWidth }).stroke();
  if (label) drawTag(context, x + width + 7, y - TAG_PX, label, colour);
}

function drawAperture(context, [x, y, width, height], number, withCross) {
  Object.assign(context, { strokeStyle: ink(number), lineWidth: 1 });
  context.strokeRect(x + 0.5, y + 0.5, width - 1, height - 1);
  if (x + width > 0 && y + height > 0) drawTag(context, x + 5, y + 5, String(number), ink(number));
  if (!withCross) return;
  context.fillStyle = ink(number);
  context.fillRect(x + width / 2 - 10, y + height / 2, 21, 1);
  context.fillRect(x + width / 2, y + height / 2 - 10, 1, 21);
}

function marks({ picture, picks, pointer, status, replay }) {
  const logged = Object.entries((!replay && status?.log.regions) || {});
  const others = logged.filter(([, box]) => !picks.some((pick) => String(pick.box) === String(box)));
  return { place: placement(), boxes: picture?.boxes, zoomed: picture?.zoomed, picks, others, pending: pointer && pendingBox() };
}

watchValue(marks, ({ place, boxes, zoomed, picks, others, pending }) => {
  if (!place) return;
  const { context } = surface($("overlay"));
  const scaled = (box) => box.map((value, i) => value * place.scale + Math.min(place.corner[i] ?? 0, 0));
  Object.assign(context, { font: "600 11px system-ui, sans-serif", textAlign: "center", textBaseline: "middle" });
  if (boxes) {
    boxes.forEach((box, i) => drawAperture(context, scaled(box), i + 1, zoomed));
  } else {
    for (const [name, box] of others) drawPick(context, scaled(box), "#fff", name);
    for (const pick of picks) drawPick(context, scaled(pick.box), ink(pick.number), pickLabel(pick));
  }
  if (pending) drawPick(context, scaled(pending), "#fff");
});
