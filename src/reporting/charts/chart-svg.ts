import { OTHERS_COLOUR } from "../../lib/series-colours";
import { sanitizeLine } from "../../lib/text";

export interface ChartSeries {
  name: string;
  totalText: string;
  /** One value for each bar whose period has started. */
  valuesUsd: number[];
  /** Whether this series aggregates the names beyond `MAX_SERIES_COUNT`. */
  isOthers: boolean;
  /** Default: grey. */
  colour?: string;
}

export interface Chart {
  title: string;
  subtitle: string;
  /** One for each bar. */
  labels: string[];
  /** In stacking order, from the bottom. */
  series: ChartSeries[];
  cap?: { label: string; usd: number };
}

// A phone scales the image to about 360 points wide, which makes `FONT_SIZE` 12 points.
const WIDTH = 960;
const FONT_SIZE = 32;
const MARGIN = 36;
const PLOT_AREA = { top: 190, bottom: 610, right: WIDTH - MARGIN };
const LEGEND_TOP = PLOT_AREA.bottom + 112;
const LEGEND_ROW_HEIGHT = 50;
const CHARACTER_WIDTH = 0.64 * FONT_SIZE;
// Truncation keeps the end of a name, since long model ids often differ only in a date suffix.
const NAME_SUFFIX_LENGTH = 12;

const COLOURS = { others: OTHERS_COLOUR, text: "#1B1F24", secondaryText: "#57606A", grid: "#E1E4E8", cap: "#C4251C" };

// Scaling the axis to a higher cap would make the bars unreadable, so such a cap is drawn above the axis.
const MAX_CAP_TO_PEAK_RATIO = 6;

function renderText(x: number, y: number, content: string, attributes = ""): string {
  const escaped = content.replace(/[&<>]/g, (character) => `&#${character.charCodeAt(0)};`);
  return `<text x="${x}" y="${y}" ${attributes}>${escaped}</text>`;
}

/** Returns round amounts from zero to at least `maxUsd`. */
function calculateTicks(maxUsd: number): { usd: number; label: string }[] {
  const magnitude = 10 ** Math.floor(Math.log10(maxUsd / 4));
  const stepUsd = [1, 2, 5, 10].map((factor) => factor * magnitude).find((candidate) => candidate * 4 >= maxUsd)!;
  const digitCount = stepUsd >= 1 ? 0 : Math.max(2, Math.ceil(-Math.log10(stepUsd) - 1e-9));
  return Array.from({ length: Math.ceil(maxUsd / stepUsd) + 1 }, (_, index) => {
    const usd = index * stepUsd;
    const options = { minimumFractionDigits: index && digitCount, maximumFractionDigits: digitCount };
    return { usd, label: `$${usd.toLocaleString("en-US", options)}` };
  });
}

function renderLegend(series: ChartSeries[], colours: string[]): string[] {
  return series.flatMap(({ name, totalText }, index) => {
    const y = LEGEND_TOP + index * LEGEND_ROW_HEIGHT;
    const maxNameWidth = WIDTH - 2 * MARGIN - 48 - (totalText.length + 1) * CHARACTER_WIDTH;
    return [
      `<rect x="${MARGIN}" y="${y - 27}" width="30" height="30" rx="5" fill="${colours[index]}"/>`,
      renderText(MARGIN + 48, y, sanitizeLine(name, Math.floor(maxNameWidth / CHARACTER_WIDTH), NAME_SUFFIX_LENGTH)),
      // Masks a name whose wide letters exceed `maxNameWidth`, so that it does not overlap the amount.
      `<rect x="${MARGIN + 48 + maxNameWidth}" y="${y - 36}" width="${WIDTH}" height="${LEGEND_ROW_HEIGHT}" fill="white"/>`,
      renderText(PLOT_AREA.right, y, totalText, 'text-anchor="end"'),
    ];
  });
}

/** Renders stacked bars, with the cap as a dashed line. */
export function renderChartSvg({ title, subtitle, labels, series, cap }: Chart): string {
  const colours = series.map(({ colour = COLOURS.others }) => colour);
  const getStackedUsd = (barIndex: number, seriesCount: number): number =>
    series.slice(0, seriesCount).reduce((sum, { valuesUsd }) => sum + (valuesUsd[barIndex] ?? 0), 0);
  const peakUsd = Math.max(...labels.map((_, barIndex) => getStackedUsd(barIndex, series.length)));
  const isCapOnScale = cap !== undefined && cap.usd <= peakUsd * MAX_CAP_TO_PEAK_RATIO;
  const ticks = calculateTicks(Math.max(peakUsd, isCapOnScale ? cap.usd : 0));

  const left = MARGIN + Math.max(...ticks.map(({ label }) => label.length)) * CHARACTER_WIDTH + 12;
  const bandWidth = (PLOT_AREA.right - left) / labels.length;
  const scaleY = (usd: number): number =>
    PLOT_AREA.bottom - (usd / ticks.at(-1)!.usd) * (PLOT_AREA.bottom - PLOT_AREA.top);
  const renderLine = (y: number, attributes: string): string =>
    `<path d="M${left} ${y}H${PLOT_AREA.right}" ${attributes}/>`;

  const grid = ticks.flatMap(({ usd, label }) => [
    renderLine(scaleY(usd), `stroke="${COLOURS.grid}" stroke-width="2"`),
    renderText(left - 12, scaleY(usd) + 11, label, `text-anchor="end" fill="${COLOURS.secondaryText}"`),
  ]);
  const bars = labels.flatMap((_, barIndex) =>
    colours.map((colour, seriesIndex) => {
      const top = scaleY(getStackedUsd(barIndex, seriesIndex + 1));
      const bottom = scaleY(getStackedUsd(barIndex, seriesIndex));
      return `<rect x="${left + (barIndex + 0.1) * bandWidth}" y="${top}" width="${bandWidth * 0.8}" height="${bottom - top}" fill="${colour}"/>`;
    }),
  );
  const labelWidth = (Math.max(...labels.map((label) => label.length)) + 1) * CHARACTER_WIDTH;
  const labelInterval = Math.ceil(labelWidth / bandWidth);
  const labelAttributes = `text-anchor="middle" fill="${COLOURS.secondaryText}"`;
  const axisLabels = labels.flatMap((label, barIndex) =>
    barIndex % labelInterval === 0
      ? renderText(left + (barIndex + 0.5) * bandWidth, PLOT_AREA.bottom + 46, label, labelAttributes)
      : [],
  );
  const capY = isCapOnScale ? scaleY(cap.usd) : PLOT_AREA.top - 22;
  const capElements = cap && [
    renderLine(capY, `stroke="${COLOURS.cap}" stroke-width="5" stroke-dasharray="16 10"`),
    renderText(
      left + 6,
      capY - 14,
      isCapOnScale ? cap.label : `↑ ${cap.label}, far above`,
      `fill="${COLOURS.cap}" font-weight="bold" stroke="white" stroke-width="8" stroke-linejoin="round" paint-order="stroke"`,
    ),
  ];

  const height = LEGEND_TOP + series.length * LEGEND_ROW_HEIGHT - 14;
  return [
    `<svg xmlns="http://www.w3.org/2000/svg" width="${WIDTH}" height="${height}" font-size="${FONT_SIZE}" fill="${COLOURS.text}">`,
    `<rect width="${WIDTH}" height="${height}" fill="white"/>`,
    renderText(MARGIN, 66, sanitizeLine(title, 32, 20), 'font-size="42" font-weight="bold"'),
    renderText(MARGIN, 112, sanitizeLine(subtitle, 48), `fill="${COLOURS.secondaryText}"`),
    ...grid,
    ...bars,
    ...axisLabels,
    ...(capElements ?? []),
    ...renderLegend(series, colours),
    "</svg>",
  ].join("");
}
