// Pointing, picking, zooming and panning on the picture: by mouse, by touch and by keyboard.

import { $, clamp, press, short, write } from "./page.js";
import { addPick, pendingBox } from "./picks.js";
import { move, pixelAt, placement } from "./stage.js";
import { reset, set, state, watch } from "./state.js";

const DRAG_PX = 4;
const ZOOM_STEP = 1.5;
const STRIDE = 10; // pixels, for an arrow key with Ctrl
const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };

const touches = new Map(); // where each pointer that is down lies on the stage
let gesture = null; // { from, pans }

const distance = ([x0, y0], [x1, y1]) => Math.hypot(x1 - x0, y1 - y0);
const middle = (points) => [0, 1].map((axis) => points.reduce((sum, point) => sum + point[axis], 0) / points.length);

function pointOf({ clientX, clientY }) {
  const { left, top } = $("stage").getBoundingClientRect();
  return [clientX - left, clientY - top];
}

/** On a cube, a spectrum. On the raw view, in to 1:1 at that spot, or out again. */
function pick() {
  const box = pendingBox();
  const { boxes, zoomed } = state.picture;
  set({ anchor: null });
  if (!boxes) return addPick(box);
  const [x, y] = box;
  const hit = boxes.find(([left, top, width, height]) => x >= left && y >= top && x < left + width && y < top + height);
  set({ oneToOne: !zoomed, pointer: null, ...(hit && !zoomed && { spot: [(x - hit[0]) / hit[2], (y - hit[1]) / hit[3]] }) });
}

function onpointerdown(event) {
  if (event.button > 1 || !placement()) return;
  event.target.setPointerCapture(event.pointerId);
  const from = pointOf(event);
  touches.set(event.pointerId, from);
  gesture = { from, pans: touches.size > 1 || event.button === 1 || event.shiftKey || state.isPanning };
  set({ pointer: pixelAt(from), anchor: null });
}

function onpointermove(event) {
  if (!placement()) return;
  const [point, before] = [pointOf(event), [...touches.values()]];
  if (touches.has(event.pointerId)) touches.set(event.pointerId, point);
  if (gesture?.pans) {
    const after = [...touches.values()];
    move(after.length === 2 ? distance(...after) / Math.max(distance(...before), 1) : 1, middle(before), middle(after));
  } else {
    const isDrag = gesture && distance(gesture.from, point) >= DRAG_PX;
    set({ pointer: pixelAt(gesture && !isDrag ? gesture.from : point), anchor: isDrag ? pixelAt(gesture.from) : null });
  }
}

function onpointerup({ pointerId, type }) {
  if (!touches.delete(pointerId) || touches.size) return;
  if (type === "pointerup" && !gesture.pans && state.pointer && placement()) pick();
  gesture = null;
  set({ anchor: null });
}

function onwheel(event) {
  event.preventDefault();
  move(ZOOM_STEP ** clamp(-event.deltaY / 100, -1, 1), pointOf(event));
}

/** Shift drags out an area. The picture follows the pointer, so the arrows pan too. */
function step(arrow, { shiftKey, ctrlKey, metaKey }) {
  const { size, corner, scale } = placement();
  const stride = ctrlKey || metaKey ? STRIDE : 1;
  const pointer = state.pointer.map((at, axis) => clamp(at + stride * arrow[axis], 0, size[axis] - 1));
  set({ anchor: shiftKey ? (state.anchor ?? state.pointer) : null, pointer });
  const point = pointer.map((at, axis) => corner[axis] + (at + 0.5) * scale);
  move(1, point, point.map((at, axis) => clamp(at, scale, state.room[axis] - scale)));
}

function onkeydown(event) {
  const isBrowsers = event.altKey || ((event.ctrlKey || event.metaKey) && !(event.key in ARROWS));
  const zoomIn = () => move(ZOOM_STEP);
  const act = event.key in ARROWS ? () => step(ARROWS[event.key], event) : {
    Enter: pick, " ": pick, Escape: () => reset("anchor"),
    "+": zoomIn, "=": zoomIn, "-": () => move(1 / ZOOM_STEP), 0: () => reset("zoom"),
  }[event.key];
  if (!act || isBrowsers || !placement()) return;
  event.preventDefault();
  if (!state.pointer) set({ pointer: pixelAt(state.room.map((side) => side / 2)) });
  act();
}

// A finger that lifts leaves its reading on screen.
const onpointerleave = ({ pointerType }) => pointerType === "mouse" && !gesture && reset("pointer");
Object.assign($("overlay"), { onpointerdown, onpointermove, onpointerup, onpointercancel: onpointerup, onpointerleave });
$("overlay").addEventListener("wheel", onwheel, { passive: false });
Object.assign($("stage"), { onkeydown, onblur: () => reset("anchor") });

$("zoom-in").onclick = () => move(ZOOM_STEP);
$("zoom-out").onclick = () => move(1 / ZOOM_STEP);
$("fit").onclick = () => reset("zoom", "isPanning");
$("pan").onclick = () => set({ isPanning: !state.isPanning });

watch(({ zoom, isPanning, picture }) => {
  press($("pan"), isPanning);
  $("overlay").classList.toggle("pans", isPanning);
  write("fit", zoom.factor > 1 ? `${short(zoom.factor, 2)}×` : "Fit");
  for (const button of $("zooming").children) button.disabled = !placement() || Boolean(picture.zoomed);
});
