// A line chart on a canvas.

import { short, surface } from "./page.js";

const MARGIN = { left: 50, right: 14, top: 8, bottom: 42 };
const DIM = "#9aa3b2";
const GRID = "#2a2f39";
const RAINBOW = [[380, "#3b0a70"], [430, "#4b32d6"], [470, "#1f7bf0"], [495, "#17c3c9"], [530, "#3ed046"],
  [575, "#f0e030"], [600, "#ff9020"], [640, "#f03020"], [700, "#8c1010"], [780, GRID]];

function roundStep(span, count) {
  const power = 10 ** Math.floor(Math.log10(span / count));
  return [1, 2, 5, 10].find((factor) => factor * power >= span / count) * power;
}

function* ticks(low, high, count) {
  const step = roundStep(high - low, count);
  for (let n = Math.ceil(low / step); n * step <= high + step * 1e-6; n++) yield n * step;
}

/** An end of the y axis, as a distance from zero. It holds still under noise, so that curves can be read. */
function steadyEnd(end, peak) {
  if (peak <= end && peak >= 0.5 * end) return end;
  const step = roundStep(peak || 1, 5);
  return Math.ceil((1.05 * peak) / step) * step;
}

export class Chart {
  /** `onPoint` hears the x under the pointer, or null. */
  constructor(canvas, onPoint = () => {}) {
    Object.assign(this, { canvas, above: 0, below: 0, plot: null, xAt: () => null });
    new ResizeObserver(() => this.draw(this.plot)).observe(canvas.parentElement);
    canvas.onpointermove = canvas.onpointerdown = ({ offsetX }) => onPoint(this.xAt(offsetX));
    canvas.onpointerleave = ({ pointerType }) => pointerType === "mouse" && onPoint(null);
  }

  /** A line has `values`, in which null is a gap, and may have an `interval` of lows and highs. */
  draw(plot) {
    this.plot = plot;
    const { context: c, width, height } = surface(this.canvas);
    const [left, right, top, bottom] = [MARGIN.left, width - MARGIN.right, MARGIN.top, height - MARGIN.bottom];
    if (!plot || right <= left) return;
    const { xs, lines, xLabel, yLabel, isSpectrum, marks = [], empty } = plot;
    const [first, last] = [xs[0], xs.length > 1 ? xs.at(-1) : xs[0] + 1];
    const all = lines.flatMap(({ values, interval }) => [values, ...(interval ?? [])].flat());
    this.below = steadyEnd(this.below, -Math.min(0, ...all));
    this.above = steadyEnd(this.above, Math.max(0, ...all)) || Number(!this.below);
    const x = (value) => left + ((value - first) / (last - first)) * (right - left);
    const y = (value) => bottom - ((value + this.below) / (this.above + this.below)) * (bottom - top);
    this.xAt = (px) => first + ((px - left) / (right - left)) * (last - first);
    const points = (values) => values.map((value, i) => (value === null ? null : [x(xs[i]), y(value)]));
    const trace = (path) => {
      c.beginPath();
      path.forEach((point, i) => point && (path[i - 1] ? c.lineTo(...point) : c.moveTo(...point)));
    };
    const stroke = (colour, lineWidth, path) => {
      trace(path);
      Object.assign(c, { strokeStyle: colour, lineWidth, lineJoin: "round" }).stroke();
    };

    Object.assign(c, { font: "11px system-ui, sans-serif", fillStyle: DIM, textBaseline: "middle", textAlign: "right" });
    for (const value of ticks(-this.below, this.above, 5)) {
      stroke(GRID, 1, [[left, y(value)], [right, y(value)]]);
      c.fillText(short(value), left - 6, y(value));
    }
    c.textAlign = "center";
    for (const value of ticks(first, last, (right - left) / 50)) c.fillText(short(value, 6), x(value), bottom + 17);
    c.fillText(xLabel, (left + right) / 2, height - 7);
    if (!lines.length) c.fillText(empty, (left + right) / 2, top + 0.5 * (bottom - top));
    c.save();
    c.rotate(-Math.PI / 2);
    c.fillText(yLabel, -(top + bottom) / 2, 7, bottom - top);
    c.restore();

    if (isSpectrum) {
      c.fillStyle = c.createLinearGradient(x(380), 0, x(780), 0);
      for (const [nm, colour] of RAINBOW) c.fillStyle.addColorStop((nm - 380) / 400, colour);
      c.fillRect(left, bottom + 2, right - left, 4);
    }
    for (const mark of marks) stroke(DIM, 1, [[x(mark), top], [x(mark), bottom]]);
    for (const { colour, interval } of lines.filter((line) => line.interval)) {
      trace([...points(interval[0]), ...points(interval[1]).reverse()]);
      Object.assign(c, { fillStyle: `${colour}30` }).fill();
    }
    for (const { colour, values, isThin, isDashed } of lines) {
      c.setLineDash(isDashed ? [5, 4] : []);
      stroke(colour, isThin ? 1 : 2, points(values));
    }
  }
}
