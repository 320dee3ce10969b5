// Runs in the task process.
import { Resvg } from "@resvg/resvg-js";
import { type Chart, renderChartSvg } from "./chart-svg";

// The fonts are bundled, since a minimal server has none installed.
const FONT_OPTIONS = {
  loadSystemFonts: false,
  fontFiles: ["DejaVuSans", "DejaVuSans-Bold"].map((name) => require.resolve(`dejavu-fonts-ttf/ttf/${name}.ttf`)),
  defaultFontFamily: "DejaVu Sans",
};

export function renderChartPng(chart: Chart): Uint8Array {
  return new Resvg(renderChartSvg(chart), { font: FONT_OPTIONS }).render().asPng();
}
