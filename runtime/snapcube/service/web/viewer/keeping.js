// Snapshot, Record and Refine.

import { command } from "./inputs.js";
import { request } from "./link.js";
import { $, counted, press, write, writeLines } from "./page.js";
import { set, state, watch } from "./state.js";
import { still } from "./view.js";

command("snapshot", async () => {
  const { folder, age_s, no_cube } = await request("snapshot", { still: still() });
  const age = age_s >= 2 && !state.replay ? `, a frame from ${Math.round(age_s)} s ago` : "";
  return `saved ${folder}${age}${no_cube ? `, without a cube: ${no_cube}` : ""}`;
});
command("record", () => request("record", { on: !state.status.recording.on }));
command("refine", async () => set({ refineJob: (await request("refine", { on: true, still: still() })).job }));
command("cancel-refine", () => request("refine", { on: false }));

function recordingLines({ folder, frames, busy, parts, split_because, stopped_because }) {
  return [
    folder && `${counted(frames, "frame")} in ${folder}`,
    split_because && `this is part ${parts} of the recording, split because ${split_because}`,
    stopped_because && `the recording stopped by itself, because ${stopped_because}`,
    busy > 0 && `the disk was too slow for ${counted(busy, "frame")}`,
  ];
}

watch(({ status, refineJob }) => {
  if (!status) return;
  const { recording, refine } = status;
  press($("record"), recording.on);
  write("record", recording.on ? "Stop recording" : "Record");

  const isRefining = refine.state === "running";
  $("refine").disabled = isRefining || Boolean(refine.unavailable);
  $("refining").hidden = $("cancel-refine").hidden = !isRefining;
  $("refining").value = refine.progress;
  writeLines("activity", [...recordingLines(recording), refine.problem, refine.unavailable]);
  // Only the tab that asked turns to the result. The others stay live, and may choose it.
  if (refineJob && refineJob === refine.finished_job) {
    set({ refineJob: null, held: { key: refine.key, label: "Refined" }, isPlaying: false });
  }
});
