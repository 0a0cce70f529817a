"use strict";
{
  const { profile } = report;
  const EXAMPLE_DEVICE = { peak_flops: 10e12, bandwidth: 300e9 };
  const device = { ...(profile?.device ?? EXAMPLE_DEVICE) };
  const groups = (profile?.groups ?? []).map((group, index) => ({ ...group, index }));
  const firstNode = (group) => nodeNamed(group.name, group.steps[0]);
  const holds = (group) =>
    selection.node !== undefined && group.steps.includes(selection.node) && firstNode(group)?.node === group.steps[0];

  /** For each group at the present sizes and on the present device: its `intensity`, `bound` and `seconds`. */
  const limits = derived(() =>
    groups.map((group) => {
      const flops = at(group.flops);
      const moved = at(group.external_bytes);
      const unknown = [flops, moved].find((figure) => !isNumber(figure));
      if (unknown) return { intensity: unknown, seconds: unknown };
      const computing = flops / device.peak_flops;
      const moving = moved / device.bandwidth;
      return {
        intensity: flops / Math.max(moved, 1),
        bound: computing > moving ? "compute" : "memory",
        seconds: Math.max(computing, moving),
      };
    }),
  );

  /** The chain of groups with the most FLOPs, and of those the longest. */
  const criticalPath = derived(() => {
    const chains = [];
    const costlier = (a, b) => (!a || (b.flops - a.flops || b.length - a.length) >= 0 ? b : a);
    for (const group of groups) {
      const before = group.dependencies.map((index) => chains[index]).reduce(costlier, undefined);
      const own = at(group.flops);
      const flops = (before?.flops ?? 0) + (isNumber(own) ? own : 0);
      chains.push({ group, before, flops, length: (before?.length ?? 0) + 1 });
    }
    const last = chains.reduce(costlier, undefined);
    const members = new Set();
    for (let chain = last; chain; chain = chain.before) members.add(chain.group);
    return { members, flops: last.flops, isKnown: groups.every((group) => isNumber(at(group.flops))) };
  });

  /** Repeated layers share one dot, whose area is their share of the time. */
  function rooflineDots() {
    const dots = new Map();
    limits().forEach(({ intensity, bound, seconds }, index) => {
      if (!(intensity > 0)) return;
      const key = `${bound} ${Math.round(60 * Math.log10(intensity))}`;
      if (!dots.has(key)) dots.set(key, { intensity, bound, members: [], seconds: 0 });
      dots.get(key).members.push(groups[index]);
      dots.get(key).seconds += seconds;
    });
    return [...dots.values()];
  }

  function roofline() {
    const dots = rooflineDots();
    if (!dots.length) return undefined;
    const ridge = device.peak_flops / device.bandwidth;
    const attainable = (intensity) => Math.min(device.peak_flops, intensity * device.bandwidth);
    const least = Math.min(ridge, ...dots.map((dot) => dot.intensity)) / 2;
    const most = Math.max(ridge, ...dots.map((dot) => dot.intensity)) * 2;
    const longest = largest(dots.map((dot) => dot.seconds));
    const circle = (dot, x, y) => ({
      cx: x.at(dot.intensity),
      cy: y.at(attainable(dot.intensity)),
      r: 2 + 10 * Math.sqrt(dot.seconds / longest),
    });
    return {
      x: { min: least, max: most, log: true, format: count, title: "FLOPs per byte" },
      y: { min: attainable(least) / 1.5, max: device.peak_flops * 2.5, log: true, format: count, title: "FLOP/s" },
      draw(x, y) {
        const roof = [least, ridge, most].map((intensity) => `${x.at(intensity)},${y.at(attainable(intensity))}`);
        return [
          svg("polyline", { points: roof.join(" "), fill: "none", stroke: "var(--faint)" }),
          dots.map((dot) => svg("circle", { class: `dot ${dot.bound}`, ...circle(dot, x, y) })),
        ];
      },
      highlight: (x, y) => dots.filter((dot) => dot.members.some(holds)).map((dot) => svg("circle", circle(dot, x, y))),
      find(x, y, point) {
        const distance = (dot) => Math.hypot(circle(dot, x, y).cx - point.x, circle(dot, x, y).cy - point.y);
        const dot = dots.reduce((a, b) => (distance(b) < distance(a) ? b : a));
        if (distance(dot) > 16) return undefined;
        const [group] = dot.members;
        const others = dot.members.length > 1 ? ` and ${dot.members.length - 1} more` : "";
        const tip = `${group.name}${others}\n${group.pattern}\n${count(dot.intensity)} FLOPs per byte, ${time(dot.seconds)}`;
        return { tip, subject: firstNode(group) };
      },
    };
  }

  function timeBound() {
    const known = limits().filter((limit) => limit.bound);
    const computing = known.filter((limit) => limit.bound === "compute").length;
    const bounds = `${exact(computing)} compute-bound (blue), ${exact(known.length - computing)} memory-bound (orange)`;
    const unknown = limits().find((limit) => !limit.bound);
    if (!unknown) {
      const seconds = sum(known.map((limit) => limit.seconds));
      return note(html("b", {}, `At least ${time(seconds)}`), `${atTheseSizes()}. Groups: ${bounds}.`);
    }
    const missing = `${exact(groups.length - known.length)} of ${plural(groups.length, "group")}`;
    return note(
      html("b", {}, "The time is unknown"),
      `, for ${missing}: ${unknown.seconds.unknown}. The others: ${bounds}.`,
    );
  }

  function deviceField(key, unit, label) {
    const field = numberField({
      name: key,
      label,
      value: device[key] / unit,
      wanted: "a number from 1e-9 to 1e9",
      parse: (text) => (Number(text) >= 1e-9 && Number(text) <= 1e9 ? Number(text) : undefined),
      change(rate) {
        device[key] = rate * unit;
        figuresChanged.send();
      },
    });
    return field.element;
  }

  section({
    title: "Roofline",
    when: groups.length,
    half: true,
    draw: () => [
      note(profile.device ? "Your device:" : "An example device; enter yours:"),
      html(
        "div",
        { class: "controls" },
        deviceField("peak_flops", 1e12, "TFLOP/s"),
        deviceField("bandwidth", 1e9, "GB/s"),
      ),
      plot({ label: "The attainable speed of each fusion group", describe: roofline }),
      live(timeBound),
    ],
  });

  function groupsCaption() {
    const { members, flops, isKnown } = criticalPath();
    return note(
      `Nodes that a runtime would fuse: ${plural(groups.length, "group")} in ${plural(profile.stages, "stage")}, `,
      `the widest of ${exact(profile.widest_stage)}. The critical path has ${plural(members.size, "group")} with `,
      `${isKnown ? "" : "at least "}${count(flops)} FLOPs. Bound and time are for the roofline's device.`,
    );
  }

  section({
    title: "Groups",
    when: groups.length,
    draw() {
      const limit = (title, key, format) => ({ title, get: (group) => limits()[group.index][key], format });
      return [
        live(groupsCaption),
        table(
          groups,
          [
            figureColumn("#", "index", exact),
            textColumn("First node", "name", firstNode),
            textColumn("Pattern", "pattern"),
            figureColumn("FLOPs", "flops", count, () => profileTotals().flops),
            limit("Bound", "bound"),
            limit("Time", "seconds", time),
            limit("FLOPs/byte", "intensity", count),
            figureColumn("External", "external_bytes", bytes),
            figureColumn("Internal", "internal_bytes", bytes),
            figureColumn("MACs", "macs", count),
            figureColumn("Stage", "stage", exact),
            { title: "After", get: (group) => group.dependencies.join(", ") },
            { title: "Path", get: (group) => (criticalPath().members.has(group) ? "critical" : "") },
          ],
          { sortBy: "FLOPs", holds },
        ),
      ];
    },
  });
}
