"use strict";

const PLOT_HEIGHT = 250;
const PLOT_MARGIN = { left: 66, right: 14, top: 10, bottom: 36 };
/** A pointer that moves fewer pixels than this has clicked. */
const LEAST_DRAG = 5;

/** An axis `{min, max, log, base}` laid between two coordinates. Its ticks are round in that base, 10 or 2. */
function scale({ min, max, log, base = 10 }, from, to) {
  const forth = log ? Math.log10 : (value) => value;
  const back = log ? (power) => 10 ** power : (value) => value;
  const low = forth(min);
  const span = forth(max) - low || 1;
  const unit = base ** Math.floor(Math.log(span / 6) / Math.log(base));
  const step = Math.max(1, unit * [1, 2, 5, 10].find((factor) => span / (unit * factor) <= 6.5));
  const ticks = [];
  for (let tick = Math.ceil(low / step) * step; tick <= low + span; tick += step) ticks.push(back(tick));
  return {
    min,
    max,
    ticks,
    at: (value) => from + ((forth(value) - low) / span) * (to - from),
    valueAt: (position) => back(low + ((position - from) / (to - from)) * span),
  };
}

/**
 * A chart that follows the sizes, the selection and its own width. `describe` gives what it shows now, or nothing:
 * - `x` and `y`, the axes. Each has a `format`, and may have a `title`.
 * - `draw(x, y)` for the marks, where `x.at(value)` is a coordinate, and `highlight(x, y)` for those of the selection.
 * - `find(x, y, point)` for the `tip` and the `subject` at the pointer.
 *
 * With `zooms`, dragging selects a range of x.
 */
function plot({ label, zooms, describe }) {
  const root = svg("svg", { class: "plot", height: PLOT_HEIGHT, role: "img", "aria-label": label });
  const frame = { left: PLOT_MARGIN.left, top: PLOT_MARGIN.top, bottom: PLOT_HEIGHT - PLOT_MARGIN.bottom };
  const band = svg("rect", { class: "band", y: frame.top, height: frame.bottom - frame.top, width: 0 });
  const highlights = svg("g", { class: "highlights" });
  let width = 0;
  let chart, x, y, zoomed, dragStart;

  function render() {
    chart = describe();
    root.classList.toggle("empty", !chart);
    if (!chart || !width) return refill(root);
    const { left, top, bottom } = frame;
    const right = width - PLOT_MARGIN.right;
    x = scale({ ...chart.x, ...zoomed }, left, right);
    y = scale(chart.y, bottom, top);
    const text = (x, y, anchor, content, transform) => svg("text", { x, y, "text-anchor": anchor, transform }, content);
    const box = { x: left, y: top, width: right - left, height: bottom - top };
    refill(
      root,
      y.ticks.map((tick) => svg("line", { class: "grid", x1: left, x2: right, y1: y.at(tick), y2: y.at(tick) })),
      y.ticks.map((tick) => text(left - 7, y.at(tick) + 4, "end", chart.y.format(tick))),
      svg(
        "g",
        { class: "ticks" },
        x.ticks.map((tick) => text(x.at(tick), bottom + 15, "middle", chart.x.format(tick))),
      ),
      text((left + right) / 2, PLOT_HEIGHT - 4, "middle", chart.x.title),
      text(-(top + bottom) / 2, 10, "middle", chart.y.title, "rotate(-90)"),
      // A nested svg clips the marks to the frame.
      svg("svg", { ...box, viewBox: Object.values(box).join(" ") }, chart.draw(x, y), highlights),
      band,
    );
    highlight();
  }

  function highlight() {
    if (chart && width) refill(highlights, chart.highlight(x, y));
  }

  /** A pointer beyond the frame counts as at its edge. */
  function pointAt(event) {
    const corner = root.getBoundingClientRect();
    const across = Math.min(Math.max(event.clientX - corner.left, frame.left), width - PLOT_MARGIN.right - 0.01);
    return { x: across, y: event.clientY - corner.top };
  }

  function endDrag() {
    dragStart = undefined;
    fill(band, { width: 0 });
  }

  function zoomTo(range) {
    zoomed = range;
    render();
  }

  figuresChanged.listen(render);
  selectionChanged.listen(highlight);
  const holder = html("div", {}, root);
  new ResizeObserver(() => {
    const room = Math.max(holder.clientWidth, 240);
    if (room === width) return;
    width = room;
    render();
  }).observe(holder);
  fill(root, {
    pointerdown(event) {
      if (event.button !== 0) return;
      dragStart = pointAt(event).x;
      root.setPointerCapture(event.pointerId);
    },
    pointermove(event) {
      const point = pointAt(event);
      showTip(event, chart.find(x, y, point)?.tip);
      if (zooms && dragStart) fill(band, { x: Math.min(dragStart, point.x), width: Math.abs(dragStart - point.x) });
    },
    pointerup(event) {
      if (!dragStart) return;
      const point = pointAt(event);
      const from = Math.min(dragStart, point.x);
      const to = Math.max(dragStart, point.x);
      endDrag();
      if (to - from < LEAST_DRAG) select(chart.find(x, y, point)?.subject);
      else if (zooms) zoomTo({ min: Math.floor(x.valueAt(from)), max: Math.ceil(x.valueAt(to)) });
    },
    pointercancel: endDrag,
    pointerleave: (event) => showTip(event),
    dblclick: () => zoomTo(undefined),
  });
  return holder;
}
