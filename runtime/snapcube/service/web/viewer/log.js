// Logging named regions, and their recent values.

import { Chart } from "./chart.js";
import { command } from "./inputs.js";
import { request } from "./link.js";
import { $, counted, element, ink, press, row, short, swatch, write, writeLines } from "./page.js";
import { namedPicks } from "./picks.js";
import { set, state, watch, watchValue } from "./state.js";

const MOST_POINTS = 400;

const chart = new Chart($("trend"));
const log = () => state.status?.log ?? {};

/** A region has the colour of the pick that it came from. */
function colourOf(name, place) {
  const pick = state.picks.find(({ box }) => String(box) === String(log().regions?.[name]));
  return ink(pick?.number ?? place + 1);
}

command("log", () => {
  if (log().on) return request("log", { on: false });
  const indices = (state.logIndices ?? suggestion()).split(";").filter((text) => text.trim());
  return request("log", { on: true, regions: namedPicks("the regions to log"), indices });
});

/** Until the user types others, the index on screen is the one that is logged. */
const suggestion = () => (state.mode === "index" ? state.index : "");
$("log-indices").oninput = () => set({ logIndices: $("log-indices").value });

watchValue(() => [log().file, log().on && log().timestamp], ([file, timestamp]) => {
  if (!timestamp) return;
  const earlier = state.trend.filter((point) => point.file === file).slice(1 - MOST_POINTS);
  const regions = log().latest.map((each, place) => ({ ...each, colour: colourOf(each.name, place) }));
  set({ trend: [...earlier, { file, timestamp, regions, quantity: log().quantity }] });
});

// The chart shows the first index, or else the mean over the bands.
watchValue(({ trend }) => trend.at(-1), (last) => {
  const firstOf = ({ indices, mean }) => (indices.length ? indices[0][1] : mean);
  const regions = last?.regions ?? [];
  const names = regions[0]?.indices.map(([name]) => name) ?? [];
  const mean = `Mean ${last?.quantity ?? "value"}`;
  chart.draw({
    xs: last ? state.trend.map(({ timestamp }) => timestamp - last.timestamp) : [-60, 0],
    lines: regions.map(({ colour }, i) => ({ colour, values: state.trend.map((point) => firstOf(point.regions[i] ?? regions[i])) })),
    xLabel: "Seconds before the last frame",
    yLabel: names[0] ?? mean,
    empty: "Pick regions, and start the log",
  });
  const shown = (value) => (value === null ? "–" : short(value));
  const head = element("tr", {}, ...["Region", ...names, mean].map((name) => element("th", {}, name)));
  $("latest").replaceChildren(...(last ? [head] : []), ...regions.map((each) =>
    row(element("span", {}, swatch(each.colour), each.name), ...each.indices.map(([, value]) => shown(value)), shown(each.mean))));
});

watch(({ logIndices, replay }) => {
  const { on, file, frames, busy, indices } = log();
  press($("log"), on);
  write("log", on ? "Stop the log" : "Start the log");
  $("log").disabled = !on && Boolean(replay);
  $("log-indices").disabled = Boolean(on);
  const text = on ? indices.join("; ") : (logIndices ?? suggestion());
  if ($("log-indices").value !== text) $("log-indices").value = text;
  writeLines("log-note", [
    file && `${counted(frames, "frame")} in ${file}`,
    busy > 0 && `the log was too slow for ${counted(busy, "frame")}`,
    replay && "the log follows the live camera. For a recording, use snapcube reconstruct",
  ]);
});
