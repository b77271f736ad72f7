// Buttons, ticks and fields, bound to the state.

import { refresh } from "./link.js";
import { $, toast } from "./page.js";
import { set, state, watch } from "./state.js";

/** Runs a control's work. What it returns is announced, and what it throws is shown as a mistake. */
export async function attempt(id, work) {
  set({ busy: [...state.busy, id] });
  try {
    const news = await work();
    if (typeof news === "string") toast(news);
  } catch (error) {
    toast(error.message, true);
  }
  await refresh();
  set({ busy: state.busy.filter((other) => other !== id) });
}

/** A double click counts once, so that it never undoes or repeats itself. */
export function onPress(button, handle) {
  button.onclick = ({ detail }) => detail < 2 && handle();
}

/** A button that asks something of the service. */
export function command(id, work) {
  onPress($(id), () => state.status && !state.busy.includes(id) && attempt(id, work));
  watch(({ busy }) => ($(id).ariaBusy = busy.includes(id)));
}

export function tick(id, key) {
  $(id).onchange = () => set({ [key]: $(id).checked });
  watch(() => ($(id).checked = state[key]));
}

/** It shows `current()`, focused or not, except from the first edit until that is committed or dropped. */
export function field(id, current, commit) {
  const input = $(id);
  let edit = null;
  const show = () => {
    const text = String(current() ?? "");
    if (!edit && input.value !== text) input.value = text;
  };
  const finish = () => {
    const mine = edit;
    if (!mine || mine.isSent) return;
    mine.isSent = true;
    attempt(id, () => commit(input.value)).then(() => {
      if (edit === mine) edit = null;
      show();
    });
  };
  Object.assign(input, {
    oninput: () => (edit = { isSent: false }),
    onchange: finish,
    onblur: finish,
    onkeydown: ({ key }) => {
      if (key === "Enter") finish();
      if (key === "Escape") edit = null;
      show();
    },
  });
  watch(show);
}

/** With a decimal point or comma. `what` names it in a refusal. */
export function parseNumber(typed, what, [low, high] = [-Infinity, Infinity], unit = "") {
  const text = typed.trim().replace("−", "-").replace(new RegExp(`\\s*${unit.trim()}$`, "i"), "");
  if (/^[-+]?[1-9]\d{0,2},\d{3}$/.test(text)) {
    throw new Error(`the comma in ${text} may mark decimals or thousands; use a point, or leave it out`);
  }
  const value = /^[-+]?(\d+[.,]?\d*|[.,]\d+)(e[-+]?\d+)?$/i.test(text) ? Number(text.replace(",", ".")) : NaN;
  if (Number.isFinite(value) && value >= low && value <= high) return value;
  const range = Number.isFinite(low) ? ` from ${low} to ${high}${unit}` : "";
  throw new Error(`type ${what} as a number${range}`);
}
