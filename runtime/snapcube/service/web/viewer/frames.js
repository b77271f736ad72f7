// Which frame is on screen: the live one, one that is frozen or refined, or one of a recording.

import { onPress } from "./inputs.js";
import { $, clamp, press, when, write, writeLines } from "./page.js";
import { reset, set, state, watch } from "./state.js";
import { held, mode } from "./view.js";

const frames = () => state.picture?.replay?.frames ?? state.replay.frames;
const seek = (position) => set({ held: null, replay: { ...state.replay, position: clamp(position, 0, frames() - 1) } });

export function replay({ kind, name, frames }) {
  set({ replay: { kind, name, frames, position: 0, reflectance: null }, held: null, isPlaying: false });
}

$("show-live").onclick = $("close-replay").onclick = () => reset("held", "replay", "isPlaying");
$("show-refined").onclick = () => {
  set({ held: { key: state.status.refine.key, label: "Refined" }, isPlaying: false, mode: mode() === "raw" ? "rgb" : state.mode });
};
onPress($("freeze"), () => set({ held: held()?.label === "Frozen" ? null : { key: state.picture.key, label: "Frozen" } }));

$("scrubber").oninput = () => {
  seek($("scrubber").valueAsNumber);
  set({ isPlaying: false });
};
onPress($("play"), () => {
  if (!state.isPlaying) seek(state.replay.position < frames() - 1 ? state.replay.position : 0);
  set({ isPlaying: !state.isPlaying });
});

// It plays every frame, as fast as they are solved, but no faster than they were taken.
const LONGEST_PAUSE_S = 2;
let [timer, shownAt] = [null, 0];
watch(({ isPlaying, replay, picture }) => {
  const shown = picture?.replay;
  if (!isPlaying || timer || shown?.position !== replay.position) return;
  if (replay.position === shown.frames - 1) return set({ isPlaying: false });
  timer = setTimeout(() => {
    [timer, shownAt] = [null, performance.now()];
    if (state.isPlaying) seek(state.replay.position + 1);
  }, shownAt + 1000 * Math.min(shown.next_in_s, LONGEST_PAUSE_S) - performance.now());
});

watch(({ picture, status, replay, isPlaying }) => {
  press($("show-live"), !held() && !replay);
  press($("freeze"), held()?.label === "Frozen");
  press($("show-refined"), held()?.label === "Refined");
  $("freeze").disabled = !picture?.key || Boolean(replay) || held()?.label === "Refined";
  $("show-refined").hidden = !status?.refine.key;
  $("replay").hidden = !replay;
  if (!replay) return;
  Object.assign($("scrubber"), { max: frames() - 1, value: replay.position, disabled: frames() < 2 });
  $("play").disabled = frames() < 2;
  write("play", isPlaying ? "Pause" : "Play");
  const taken = picture?.info?.timestamp ? ` · ${when(picture.info.timestamp)}` : "";
  write("position", `${replay.position + 1} of ${frames()}${taken}`);
  writeLines("replayed", [`${replay.kind.slice(0, -1)} ${replay.name}`, picture?.replay?.no_cube]);
});
