// All that the page knows. Modules change it with `set`, and redraw their part of the page in `watch`.

/** What the user has chosen. It survives a reload, and belongs to this tab. */
const CHOICES = {
  camera: null, // what the choices below were made for
  mode: "rgb",
  panel: "spectra",
  bandNm: null, // null: the middle of the camera's range
  overNm: null,
  index: "NDVI",
  logIndices: null, // as typed
  picks: [], // { number, box: [x, y, width, height], name }
  reference: null, // the number of the pick that angles are measured from
  scales: {}, // [low, high] of each map whose scale is locked
  zoom: { factor: 1, centre: [0.5, 0.5] },
  intervals: true,
  markInvalid: false,
  markSaturated: true,
  oneToOne: false, // the raw view's, around `spot` in each sub-image
  spot: [0.5, 0.5],
  grid: [2, 2],
  held: null, // { key, label }: a frozen or refined frame, in place of the live one
  replay: null, // { kind, name, frames, position, reflectance }
  refineJob: null, // the one that this tab asked for, until it is done
};

const PASSING = {
  status: null,
  offline: "", // why there is no status
  login: null, // while the token is asked for: why
  isLinked: false,
  picture: null, // the last picture's header, and its `bitmap`
  serial: 0, // of the view that was last asked for
  room: [640, 640], // for the picture, in CSS pixels
  pointer: null, // [x, y] in the picture's pixels
  anchor: null, // the other corner, while an area is being picked
  isPanning: false,
  isPlaying: false,
  chartNm: null, // under the pointer, on the spectra
  busy: [], // the controls whose requests are under way
  peaks: [], // of each aperture's focus score
  trend: [], // the log's recent values
  saved: null,
  savedCount: 50,
};

const STORE = "snapcube-choices-1";
export const state = { ...CHOICES, ...PASSING, ...JSON.parse(sessionStorage[STORE] ?? "{}") };

const watchers = [];
let isDue = false;

export function set(changes) {
  Object.assign(state, changes);
  if (Object.keys(changes).some((key) => key in CHOICES)) {
    sessionStorage[STORE] = JSON.stringify(Object.fromEntries(Object.keys(CHOICES).map((key) => [key, state[key]])));
  }
  if (isDue) return;
  isDue = true;
  queueMicrotask(() => {
    isDue = false;
    for (const watcher of watchers) watcher(state);
  });
}

export const reset = (...keys) => set(Object.fromEntries(keys.map((key) => [key, { ...CHOICES, ...PASSING }[key]])));

/** Calls `show` after every change. */
export const watch = (show) => watchers.push(show);

/** Calls `show` only when what `select` gives has changed, so a list is not rebuilt under a finger. */
export function watchValue(select, show) {
  let last;
  watch(() => {
    const value = select(state) ?? null;
    const text = JSON.stringify(value);
    if (text === last) return;
    last = text;
    show(value);
  });
}
