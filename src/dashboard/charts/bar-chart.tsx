import type { JSX } from "preact";
import { useLayoutEffect, useRef, useState } from "preact/hooks";
import uPlot from "uplot";
import { Swatch } from "../components/names";
import { formatAmount } from "../lib/format";
import { useStore } from "../lib/store";
import { themeStore } from "../lib/theme";

export interface ChartSeries {
  label: string;
  colour: string;
  /** One for each bar. */
  valuesUsd: number[];
}

interface BarChartProps {
  /** The text alternative. */
  description: string;
  labels: string[];
  /** In stacking order, from the bottom. */
  series: ChartSeries[];
  /** Drawn as a dashed line, unless it is so high that the bars would be unreadable. */
  cap?: { label: string; usd: number };
  onSelect(barIndex: number): void;
}

const HEIGHT = 240;
const MAX_CAP_TO_PEAK_RATIO = 3;
const MIN_LABEL_SPACING = 64;
const LABEL_INTERVALS = [1, 2, 3, 4, 6, 7, 14, 28, 56];

const sumBar = (series: ChartSeries[], barIndex: number): number =>
  series.reduce((sum, { valuesUsd }) => sum + valuesUsd[barIndex]!, 0);

function createPlot(
  element: HTMLElement,
  { labels, series, cap }: BarChartProps,
  onHover: (barIndex: number | undefined) => void,
): uPlot {
  const style = getComputedStyle(element);
  const axis = {
    stroke: style.getPropertyValue("--text-muted"),
    font: `12px ${style.fontFamily}`,
    ticks: { show: false },
  };
  // Each series is drawn from zero to its cumulative value, the tallest first.
  const layers = series
    .map(({ colour }, index) => ({
      colour,
      values: labels.map((_, barIndex) => sumBar(series.slice(0, index + 1), barIndex)),
    }))
    .reverse();
  const peakUsd = Math.max(0, ...labels.map((_, barIndex) => sumBar(series, barIndex)));

  function drawCap(plot: uPlot): void {
    if (!cap) return;
    const { ctx, bbox } = plot;
    const y = plot.valToPos(cap.usd, "y", true);
    ctx.save();
    ctx.strokeStyle = style.getPropertyValue("--danger");
    ctx.lineWidth = 1.5 * uPlot.pxRatio;
    ctx.setLineDash([5 * uPlot.pxRatio, 4 * uPlot.pxRatio]);
    ctx.stroke(new Path2D(`M${bbox.left} ${y}h${bbox.width}`));
    ctx.restore();
  }

  return new uPlot(
    {
      width: element.clientWidth,
      height: HEIGHT,
      padding: [10, 12, 0, 0],
      legend: { show: false },
      cursor: { y: false, points: { show: false }, drag: { x: false, y: false } },
      scales: {
        x: { time: false, range: [-0.5, labels.length - 0.5] },
        y: { range: [0, 1.05 * Math.max(peakUsd, cap?.usd ?? 0) || 1] },
      },
      axes: [
        {
          ...axis,
          size: 30,
          grid: { show: false },
          space: MIN_LABEL_SPACING,
          incrs: LABEL_INTERVALS,
          values: (_, indexes) => indexes.map((index) => labels[index] ?? ""),
        },
        {
          ...axis,
          size: (_, values) => 16 + 7 * Math.max(0, ...(values ?? []).map(({ length }) => length)),
          space: 44,
          grid: { stroke: style.getPropertyValue("--border"), width: 1 },
          values: (_, amounts) =>
            amounts.map((usd) =>
              amounts.every(Number.isInteger) ? formatAmount(usd).replace(".00", "") : formatAmount(usd),
            ),
        },
      ],
      series: [
        {},
        ...layers.map(({ colour }) => ({
          fill: colour,
          width: 0,
          points: { show: false },
          paths: uPlot.paths.bars!({ size: [0.7, 56] }),
        })),
      ],
      hooks: { draw: [drawCap], setCursor: [({ cursor }) => onHover(cursor.idx ?? undefined)] },
    },
    [labels.map((_, index) => index), ...layers.map(({ values }) => values)],
    element,
  );
}

function Tooltip({ labels, series, barIndex }: BarChartProps & { barIndex: number }): JSX.Element {
  return (
    <div class={`chart-tooltip ${barIndex < labels.length / 2 ? "right" : "left"}`}>
      <p class="strong">
        <span>{labels[barIndex]}</span> {formatAmount(sumBar(series, barIndex))}
      </p>
      {series.map(
        ({ label, colour, valuesUsd }) =>
          valuesUsd[barIndex] !== 0 && (
            <p key={label}>
              <Swatch colour={colour} />
              <span class="truncated">{label}</span> {formatAmount(valuesUsd[barIndex]!)}
            </p>
          ),
      )}
    </div>
  );
}

/** Stacked bars. The pointer or the arrow keys show a bar's amounts, and a click or Enter selects it. */
export function BarChart(props: BarChartProps): JSX.Element {
  const { description, labels, series, onSelect } = props;
  const isCapOnScale = labels.some(
    (_, barIndex) => sumBar(series, barIndex) * MAX_CAP_TO_PEAK_RATIO >= (props.cap?.usd ?? Infinity),
  );
  const cap = isCapOnScale ? props.cap : undefined;
  const plotElementRef = useRef<HTMLDivElement>(null);
  const plotRef = useRef<uPlot>();
  const [barIndex, setBarIndex] = useState<number>();

  useLayoutEffect(() => {
    const element = plotElementRef.current!;
    const plot = (plotRef.current = createPlot(element, { ...props, cap }, setBarIndex));
    const observer = new ResizeObserver(() => plot.setSize({ width: element.clientWidth, height: HEIGHT }));
    observer.observe(element);
    return () => {
      observer.disconnect();
      plot.destroy();
    };
  }, [JSON.stringify([labels, series, cap]), useStore(themeStore)]);

  function handleKeyDown({ key }: KeyboardEvent): void {
    if (key === "Enter" && barIndex !== undefined) return onSelect(barIndex);
    if (key !== "ArrowLeft" && key !== "ArrowRight") return;
    const nextIndex = barIndex === undefined ? labels.length - 1 : barIndex + (key === "ArrowLeft" ? -1 : 1);
    if (nextIndex in labels) plotRef.current!.setCursor({ left: plotRef.current!.valToPos(nextIndex, "x"), top: 0 });
  }

  return (
    <div class="chart">
      <div
        ref={plotElementRef}
        class="chart-plot"
        role="application"
        aria-label={`${description}. The arrow keys move between bars, and Enter opens one.`}
        tabIndex={0}
        onKeyDown={handleKeyDown}
        onBlur={() => setBarIndex(undefined)}
        onClick={() => barIndex !== undefined && onSelect(barIndex)}
      />
      <div aria-live="polite">
        {barIndex !== undefined && barIndex in labels && <Tooltip {...props} barIndex={barIndex} />}
      </div>
      <ul class="chart-legend">
        {series.map(({ label, colour }) => (
          <li key={label}>
            <Swatch colour={colour} />
            <span class="truncated">{label}</span>
          </li>
        ))}
        {cap && (
          <li>
            <span class="cap-line" />
            {cap.label} {formatAmount(cap.usd)}
          </li>
        )}
      </ul>
    </div>
  );
}
