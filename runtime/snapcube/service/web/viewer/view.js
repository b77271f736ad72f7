// What follows from the state: which frame and map are on screen, and how to ask the service for them.

import { clamp } from "./page.js";
import { state } from "./state.js";

const SIDES = [1024, 2048, 4096]; // the longest side of a picture

/** Whether there is nothing but raw frames to show. */
export function isRawOnly() {
  if (state.replay) return Boolean(state.picture?.replay && !state.picture.replay.has_cube);
  return state.status?.makes_cubes === false && !state.held;
}

export const mode = () => (isRawOnly() ? "raw" : state.mode);

/** Refining changes no raw frame, so the raw view stays live. */
export const held = () => (state.held?.label === "Refined" && state.mode === "raw" ? null : state.held);

/** The key of the frame on screen, unless that is the live one. */
export const still = () => held()?.key ?? (state.replay && state.picture?.replay ? state.picture.key : null);

export function wavelengths() {
  return state.picture?.wavelengths_nm ?? state.status?.calibration?.wavelengths_nm ?? [];
}

export function nearestBand(nm) {
  const distances = wavelengths().map((each) => Math.abs(each - nm));
  return distances.indexOf(Math.min(...distances));
}

/** The chosen wavelength on this camera's grid. Out of its range, it is that share of the way along. */
function onGrid(nm, share) {
  const grid = wavelengths();
  const isInRange = nm >= grid[0] && nm <= grid.at(-1);
  return grid[isInRange ? nearestBand(nm) : Math.round(share * (grid.length - 1))];
}
export const bandNm = () => onGrid(state.bandNm, 1 / 2);
export const overNm = () => onGrid(state.overNm, 5 / 6);

export const referencePick = () => state.picks.find(({ number }) => number === state.reference) ?? state.picks[0];

/** A locked scale belongs to one map of one quantity. */
export const scaleName = () => [mode(), state.picture?.quantity, mode() === "index" ? state.index : ""].join(" ");

export function view() {
  const { picks, room, zoom } = state;
  const screenSide = Math.max(...room) * devicePixelRatio * zoom.factor;
  return {
    mode: mode(),
    still: held()?.key,
    replay: state.replay && { ...state.replay, frames: undefined },
    band_nm: bandNm(),
    over_nm: overNm(),
    index: state.index,
    probes: picks.map(({ box }) => box),
    reference: Math.max(picks.indexOf(referencePick()), 0),
    pointer: state.pointer,
    scale: state.scales[scaleName()],
    longest_side: zoom.factor > 1 ? (SIDES.find((side) => side >= screenSide) ?? SIDES.at(-1)) : SIDES[0],
    zoom: state.oneToOne ? state.spot : null,
    zoom_size: room.map((side) => clamp(Math.floor(side * devicePixelRatio), 64, 2048)),
    grid: state.grid,
    mark_saturated: state.markSaturated,
    mark_invalid: state.markInvalid,
  };
}
