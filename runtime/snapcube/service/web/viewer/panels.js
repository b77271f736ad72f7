// The tabs beside the picture.

import { $, press, write } from "./page.js";
import { set, watch } from "./state.js";
import { mode } from "./view.js";

for (const button of $("panels").children) button.onclick = () => set({ panel: button.dataset.panel });

watch(({ panel }) => {
  const isRaw = mode() === "raw";
  const shown = panel === "spectra" && isRaw ? "raw" : panel;
  for (const button of $("panels").children) press(button, button.dataset.panel === panel);
  for (const part of document.querySelectorAll("[data-in]")) part.hidden = !part.dataset.in.split(" ").includes(shown);
  write("first-panel", isRaw ? "Focus" : "Spectra");
});
