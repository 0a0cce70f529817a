"use strict";

const FRAME = { width: 640, height: 250, left: 66, right: 626, top: 10, bottom: 214 };

/** An axis `{min, max, log, base}` laid between two coordinates. Its ticks are round in that base, 10 or 2. */
function scale({ min, max, log, base = 10 }, from, to) {
  const [forth, back] = log ? [Math.log10, (power) => 10 ** power] : [(value) => value, (value) => value];
  const [low, span] = [forth(min), forth(max) - forth(min) || 1];
  const unit = base ** Math.floor(Math.log(span / 6) / Math.log(base));
  const step = Math.max(1, unit * [1, 2, 5, 10].find((factor) => span / (unit * factor) <= 6.5));
  const ticks = [];
  for (let at = Math.ceil(low / step) * step; at <= low + span; at += step) ticks.push(back(at));
  const at = (value) => from + ((forth(value) - low) / span) * (to - from);
  return { at, valueAt: (position) => back(low + ((position - from) / (to - from)) * span), ticks };
}

/**
 * A chart. Each axis has a `format`, and may have a `title`. `draw(x, y)` gives the marks, where `x.at(value)` is a
 * coordinate. `tip(x, y, point)` gives the text at the pointer. With `zoom`, dragging selects a range of x.
 */
function plot({ label, x: wholeX, y: axisY, draw, tip, zoom }) {
  const { width, height, left, right, top, bottom } = FRAME;
  const root = svg("svg", { class: "plot", viewBox: `0 0 ${width} ${height}`, role: "img", "aria-label": label });
  const selection = svg("rect", { class: "selection", y: top, height: bottom - top });
  const y = scale(axisY, bottom, top);
  let x, dragged;

  function render(axisX) {
    x = scale(axisX, left, right);
    const text = (x, y, anchor, content, transform) => svg("text", { x, y, "text-anchor": anchor, transform }, content);
    const frame = { x: left, y: top, width: right - left, height: bottom - top };
    root.replaceChildren(
      ...y.ticks.map((tick) => svg("line", { class: "grid", x1: left, x2: right, y1: y.at(tick), y2: y.at(tick) })),
      ...y.ticks.map((tick) => text(left - 7, y.at(tick) + 4, "end", axisY.format(tick))),
      ...x.ticks.map((tick) => text(x.at(tick), bottom + 15, "middle", axisX.format(tick))),
      text((left + right) / 2, height - 4, "middle", axisX.title),
      text(-(top + bottom) / 2, 10, "middle", axisY.title, "rotate(-90)"),
      // A nested svg clips the marks to the frame.
      svg("svg", { ...frame, viewBox: Object.values(frame).join(" ") }, draw(x, y)),
      selection,
    );
  }

  function pointAt(event) {
    const point = new DOMPoint(event.clientX, event.clientY).matrixTransform(root.getScreenCTM().inverse());
    return { x: Math.min(Math.max(point.x, left), right - 0.01), y: point.y };
  }

  function endDrag() {
    dragged = undefined;
    selection.setAttribute("width", 0);
  }

  render(wholeX);
  return fill(root, {
    pointerdown: (event) => (dragged = zoom ? pointAt(event).x : undefined),
    pointermove(event) {
      const point = pointAt(event);
      showTip(event, tip(x, y, point));
      if (dragged) fill(selection, { x: Math.min(dragged, point.x), width: Math.abs(dragged - point.x) }, []);
    },
    pointerup(event) {
      const [from, to] = [dragged, pointAt(event).x].sort((a, b) => a - b);
      if (dragged && to - from > 4) render({ ...wholeX, min: Math.floor(x.valueAt(from)), max: Math.ceil(x.valueAt(to)) });
      endDrag();
    },
    pointerleave: (event) => (showTip(event), endDrag()),
    dblclick: () => render(wholeX),
  }, []);
}
