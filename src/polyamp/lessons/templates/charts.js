// Draws the Chart, Panel and Series records of charts.py as SVG.

const MIN_PANEL_WIDTH = 320; // in pixels; narrower panels are stacked
const MIN_CHART_WIDTH = 240; // a hidden page has no width
const MARGIN = { left: 60, right: 12, top: 22, bottom: 42 };
const TICK_SPACING = { x: 48, y: 34 }; // the least number of pixels between ticks
const PIXELS_PER_POINT = 4 / 3;
const DASHES = { "--": [3.7, 1.6], ":": [1, 1.65] }; // matplotlib's, in line widths
// Outlines within the unit circle. Any other marker is drawn as a circle.
const MARKERS = {
  s: "M-.8-.8H.8V.8H-.8Z",
  D: "M0-1L1 0L0 1L-1 0Z",
  v: "M-1-.8H1L0 1Z",
  ">": "M-.8-1V1L1 0Z",
  x: "M-1-.7L-.7-1L1 .7L.7 1ZM.7-1L1-.7L-.7 1L-1 .7Z",
  P: "M-.35-1H.35V-.35H1V.35H.35V1H-.35V.35H-1V-.35H-.35Z",
};
const CIRCLE = "M-1 0A1 1 0 0 0 1 0A1 1 0 0 0-1 0Z";

function escapeText(text) {
  return text.replace(/[&<>"]/g, (character) => `&#${character.charCodeAt(0)};`);
}

function formatTick(value) {
  const exponent = Math.floor(Math.log10(Math.abs(value)) + 1e-9);
  if (value === 0 || (exponent >= -3 && exponent < 5)) return String(+value.toPrecision(6));
  return (+value.toPrecision(6)).toExponential().replace("+", "");
}

function listMultiples(low, high, step) {
  const first = Math.ceil(low / step - 1e-9);
  const count = Math.floor(high / step + 1e-9) - first + 1;
  return Array.from({ length: count }, (_, index) => (first + index) * step);
}

function listLinearTicks(low, high, maxCount) {
  const minStep = (high - low) / maxCount;
  const power = 10 ** Math.floor(Math.log10(minStep));
  return listMultiples(low, high, power * [1, 2, 5, 10].find((step) => step * power >= minStep));
}

// The arguments are base-10 logarithms, and the result is not.
function listLogTicks(low, high, maxCount) {
  if (high - low < 0.8) return listLinearTicks(10 ** low, 10 ** high, maxCount);
  const step = Math.ceil((high - low) / maxCount);
  if (high - low > 2.2) return listMultiples(low, high, step).map((exponent) => 10 ** exponent);
  return listMultiples(low - 1, high, 1)
    .flatMap((exponent) => [1, 2, 5].map((digit) => digit * 10 ** exponent))
    .filter((tick) => tick >= 10 ** low && tick <= 10 ** high);
}

// The map from values to pixels between start and end, and the ticks, for axis "x" or "y".
function buildAxis(panel, axis, start, end) {
  const isLog = panel[`${axis}scale`] === "log";
  const transform = (value) => (value === null ? NaN : isLog ? Math.log10(value) : value);
  const values = panel.series.flatMap((series) => series[axis]).map(transform).filter(Number.isFinite);
  const [min, max] = values.length ? [Math.min(...values), Math.max(...values)] : [0, 1];
  const padding = 0.05 * (max - min) || 0.5;
  const [low, high] = panel[`${axis}lim`].map((limit, side) =>
    limit === null ? [min - padding, max + padding][side] : transform(limit),
  );
  const maxCount = Math.abs(end - start) / TICK_SPACING[axis];
  return {
    toPixel: (value) => +(start + ((transform(value) - low) / (high - low)) * (end - start)).toFixed(1),
    ticks: (isLog ? listLogTicks : listLinearTicks)(low, high, maxCount),
  };
}

function renderBand(series, points) {
  return `<polygon points="${points.join(" ")}" fill="${series.color}" opacity="${series.alpha}"/>`;
}

function renderLine({ linestyle, linewidth, color }, points) {
  if (linestyle === "none") return "";
  const width = linewidth * PIXELS_PER_POINT;
  const dashes = Array.isArray(linestyle) ? linestyle[1] : (DASHES[linestyle] ?? []);
  return `<polyline points="${points.join(" ")}" fill="none" stroke="${color}"
    stroke-width="${width}" stroke-dasharray="${dashes.map((length) => length * width)}"/>`;
}

function renderMarkers({ marker, markersize, color, alpha }, points) {
  if (!marker) return "";
  const radius = (markersize * PIXELS_PER_POINT) / 2;
  const outline = MARKERS[marker] ?? CIRCLE;
  const paths = points.map(
    (point) => `<path d="${outline}" transform="translate(${point}) scale(${radius})"/>`,
  );
  return `<g fill="${color}" fill-opacity="${alpha}">${paths.join("")}</g>`;
}

function renderSeries(series, xAxis, yAxis, width) {
  if (series.x === null) {
    const y = yAxis.toPixel(series.y);
    return Number.isFinite(y) ? renderLine(series, [[0, y], [width, y]]) : "";
  }
  const listPoints = (y) =>
    series.x
      .map((x, index) => [xAxis.toPixel(x), yAxis.toPixel(y[index])])
      .filter((point) => point.every(Number.isFinite));
  const points = listPoints(series.y);
  if (series.lower) return renderBand(series, [...points, ...listPoints(series.lower).reverse()]);
  return renderLine(series, points) + renderMarkers(series, points);
}

function renderPanel(panel, outerWidth) {
  const outerHeight = Math.min(Math.max(0.7 * outerWidth, 270), 350);
  const width = outerWidth - MARGIN.left - MARGIN.right;
  const height = outerHeight - MARGIN.top - MARGIN.bottom;
  const xAxis = buildAxis(panel, "x", 0, width);
  const yAxis = buildAxis(panel, "y", height, 0);
  const xTicks = xAxis.ticks.map(
    (tick) => `<g transform="translate(${xAxis.toPixel(tick)})"><path d="M0 0V${height}" stroke="#e6e9ed"/>
      <text y="${height + 16}">${formatTick(tick)}</text></g>`,
  );
  const yTicks = yAxis.ticks.map(
    (tick) => `<g transform="translate(0 ${yAxis.toPixel(tick)})"><path d="M0 0H${width}" stroke="#e6e9ed"/>
      <text x="-5" y="4" text-anchor="end">${formatTick(tick)}</text></g>`,
  );
  // The inner svg element clips the series to the axes.
  return `<svg width="${outerWidth}" height="${outerHeight}" text-anchor="middle">
    <g transform="translate(${MARGIN.left} ${MARGIN.top})">${xTicks.join("")}${yTicks.join("")}
      <svg width="${width}" height="${height}">
        ${panel.series.map((series) => renderSeries(series, xAxis, yAxis, width)).join("")}
      </svg>
      <path d="M0 0V${height}H${width}" fill="none" stroke="#6e7781"/>
      <text x="${width / 2}" y="-8" font-weight="600">${escapeText(panel.title)}</text>
      <text x="${width / 2}" y="${height + 34}">${escapeText(panel.xlabel)}</text>
      <text transform="translate(${13 - MARGIN.left} ${height / 2}) rotate(-90)">${escapeText(panel.ylabel)}</text>
    </g></svg>`;
}

function renderLegendEntry(series) {
  const sample = series.lower
    ? renderBand(series, [[0, 0], [30, 0], [30, 14], [0, 14]])
    : renderLine(series, [[0, 7], [30, 7]]) + renderMarkers(series, [[15, 7]]);
  return `<span><svg width="30" height="14">${sample}</svg>${escapeText(series.label)}</span>`;
}

function renderChart({ description, panels }, pageWidth) {
  const width = Math.max(pageWidth, MIN_CHART_WIDTH);
  const panelWidth = width / panels.length >= MIN_PANEL_WIDTH ? width / panels.length : width;
  const labelled = panels.flatMap((panel) => panel.series).filter((series) => series.label);
  const entries = [...Map.groupBy(labelled, (series) => series.label).values()];
  return `<figure><div class="panels" role="img" aria-label="${escapeText(description)}">
    ${panels.map((panel) => renderPanel(panel, Math.floor(panelWidth - 0.5))).join("")}</div>
    <figcaption>${entries.map(([first]) => renderLegendEntry(first)).join("")}</figcaption></figure>`;
}
