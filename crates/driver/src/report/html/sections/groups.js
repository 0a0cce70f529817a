"use strict";
{
  const profile = report.profile;
  const groups = profile?.groups ?? [];
  const plotted = groups.filter((group) => group.intensity > 0);

  /** The least time of a group on a device, and whether arithmetic sets it. */
  function limit(group, device) {
    const [computing, moving] = [group.flops / device.peak_flops, group.external_bytes / device.bandwidth];
    return { seconds: Math.max(computing, moving), isCompute: computing > moving };
  }

  function roofline(device) {
    const ridge = device.peak_flops / device.bandwidth;
    const attainable = (intensity) => Math.min(device.peak_flops, intensity * device.bandwidth);
    const least = plotted.reduce((least, group) => Math.min(least, group.intensity), ridge) / 2;
    const most = Math.max(ridge, largest(plotted.map((group) => group.intensity))) * 2;
    // Repeated layers share one dot, whose area is their share of the time.
    const dots = new Map();
    for (const group of plotted) {
      const key = Math.round(60 * Math.log10(group.intensity));
      if (!dots.has(key)) dots.set(key, { group, members: 0, seconds: 0, isCompute: limit(group, device).isCompute });
      dots.get(key).members += 1;
      dots.get(key).seconds += limit(group, device).seconds;
    }
    const longest = largest([...dots.values()].map((dot) => dot.seconds));
    const centre = ({ group }, x, y) => ({ cx: x.at(group.intensity), cy: y.at(attainable(group.intensity)) });
    const chart = plot({
      label: "The attainable speed of each fusion group",
      x: { min: least, max: most, log: true, format: count, title: "FLOPs per byte" },
      y: { min: attainable(least) / 1.5, max: device.peak_flops * 2.5, log: true, format: count, title: "FLOP/s" },
      draw: (x, y) => [
        svg("polyline", {
          points: [least, ridge, most].map((at) => `${x.at(at)},${y.at(attainable(at))}`).join(" "),
          fill: "none",
          stroke: "var(--faint)",
        }),
        ...[...dots.values()].map((dot) => {
          const colour = dot.isCompute ? "var(--c0)" : "var(--c1)";
          const look = { fill: colour, stroke: colour, "fill-opacity": 0.35 };
          return svg("circle", { ...centre(dot, x, y), r: 2 + 10 * Math.sqrt(dot.seconds / longest), ...look });
        }),
      ],
      tip(x, y, point) {
        const distance = (dot) => Math.hypot(centre(dot, x, y).cx - point.x, centre(dot, x, y).cy - point.y);
        const dot = [...dots.values()].reduce((a, b) => (distance(b) < distance(a) ? b : a));
        if (distance(dot) > 16) return null;
        const others = dot.members > 1 ? ` and ${dot.members - 1} more` : "";
        return `${dot.group.name}${others}\n${dot.group.pattern}\n${count(dot.group.intensity)} FLOPs per byte, ${time(dot.seconds)}`;
      },
    });
    const limits = groups.filter((group) => isNumber(group.intensity)).map((group) => limit(group, device));
    const [seconds, compute] = [limits.reduce((sum, it) => sum + it.seconds, 0), limits.filter((it) => it.isCompute).length];
    return [chart, note(`At least ${time(seconds)}: ${compute} groups are compute-bound (blue), ${limits.length - compute} memory-bound (orange).`)];
  }

  section({
    title: "Roofline",
    when: profile,
    half: true,
    draw() {
      if (!plotted.length) return note("No group has arithmetic that is a number. Dynamic dims must be pinned with --dim or --input-shape.");
      const device = { ...(profile.device ?? { peak_flops: 10e12, bandwidth: 300e9 }) };
      const chart = html("div", {}, roofline(device));
      const field = (key, unit, label) => {
        function input({ target }) {
          if (!(target.valueAsNumber > 0 && Number.isFinite(target.valueAsNumber * unit))) return;
          device[key] = target.valueAsNumber * unit;
          chart.replaceChildren(...roofline(device));
        }
        return html("label", {}, html("input", { type: "number", min: 0, step: "any", value: device[key] / unit, input }), label);
      };
      const whose = profile.device ? "Your device" : "An example device; enter yours";
      return [html("div", { class: "controls" }, whose, field("peak_flops", 1e12, "TFLOP/s"), field("bandwidth", 1e9, "GB/s")), chart];
    },
  });

  section({
    title: "Groups",
    when: groups.length,
    draw() {
      const { stages, widest_stage: widest, critical_path: path, device } = profile;
      const critical = new Set(path.groups);
      const figure = (title, key, format) => ({ title, get: (index) => groups[index][key], format });
      return [
        note(`Nodes that a runtime would fuse: ${groups.length} groups in ${stages} stages, the widest of ${widest}. ` +
          `The critical path has ${path.groups.length} groups with ${count(path.flops)} FLOPs.`),
        table([...groups.keys()], [
          { title: "#", get: (index) => index, format: exact },
          figure("First node", "name"),
          figure("Pattern", "pattern"),
          { ...figure("FLOPs", "flops", count), bar: (index) => groups[index].flops / profile.flops || null },
          figure("External", "external_bytes", bytes),
          figure("Internal", "internal_bytes", bytes),
          figure("FLOPs/byte", "intensity", count),
          ...(device ? [figure("Bound", "bound"), figure("Time", "seconds", time)] : []),
          figure("Stage", "stage", exact),
          { title: "After", get: (index) => groups[index].dependencies.join(", ") },
          { title: "Path", get: (index) => (critical.has(index) ? "critical" : "") },
        ], { sortBy: isNumber(profile.flops) && "FLOPs" }),
      ];
    },
  });
}
