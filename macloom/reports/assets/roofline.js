// Each layer's speed against its work for each byte moved, under the limits of the MAC array and the ports.

function rooflineCard(onClick) {
  const bytes = (layer, port) =>
    (layer[`${port.name}_read_beats`] + layer[`${port.name}_write_beats`]) * port.beat_bytes;
  const used = data.ports.filter((port) => data.layers.some((layer) => bytes(layer, port)));
  const choices = [used, ...(used.length > 1 ? used.map((port) => [port]) : [])];
  const names = choices.map((ports) => ports.map((port) => `${port.name} (${port.memory})`).join(" + "));
  const holder = html("div");

  // Layers with next to no MACs are left out, or they would squeeze the rest into a corner.
  function draw(choice) {
    const total = (measure) => choices[choice].reduce((sum, port) => sum + measure(port), 0);
    const bandwidth = total((port) => port.bytes_per_cycle),
      peak = data.npu.macs,
      ridge = peak / bandwidth;
    const points = data.layers
      .map((layer) => ({
        layer,
        intensity: layer.macs / total((port) => bytes(layer, port)),
        speed: layer.macs / layer.cycles,
      }))
      .filter(({ intensity, speed }) => speed > peak / 1000 && Number.isFinite(intensity * speed))
      .sort((a, b) => b.layer.cycles - a.layer.cycles);
    const speeds = [peak / 4, peak * 1.2, ...points.map((point) => point.speed)];
    const intensities = [ridge / 4, ridge * 3, ...points.map((point) => point.intensity)];
    const { node, x, y, right } = chart(
      480,
      270,
      axis("MACs per byte moved", intensities, true),
      axis("MACs per cycle", speeds, true),
    );
    const foot = Math.max(smallest(intensities), smallest(speeds) / bandwidth);
    node.append(
      svg("polyline", {
        class: "roof",
        points: `${x(foot)},${y(foot * bandwidth)} ${x(ridge)},${y(peak)} ${right},${y(peak)}`,
      }),
      svg(
        "text",
        { x: right, y: y(peak) - 5, "text-anchor": "end" },
        `${figure(bandwidth)} bytes and ${whole(peak)} MACs a cycle`,
      ),
    );
    for (const { layer, intensity, speed } of points) {
      node.append(
        svg("circle", {
          cx: x(intensity),
          cy: y(speed),
          r: 3 + 14 * Math.sqrt(layer.share),
          fill: boundColour(layer.bound),
          "fill-opacity": 0.75,
          click: () => onClick(layer),
          ...withTip(
            `${layerLabel(layer)}\n${figure(speed)} MACs a cycle, ${figure(intensity)} a byte\n${percent(layer.share)} of the cycles`,
          ),
        }),
      );
    }
    holder.replaceChildren(node);
  }

  draw(0);
  return card("roofline", heading("Roofline", "", chooser("Ports", names, draw)), holder);
}
