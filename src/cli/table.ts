import stringWidth from "string-width";
import { colour } from "./output";

const RIGHT_ALIGN_PREFIX = /^>/;

/** Aligns `rows` in columns. A heading prefix of `>` right-aligns its column. Callers sanitise untrusted cells. */
export function formatTable(headings: string[], rows: string[][]): string {
  const lines = [headings.map((heading) => colour.bold(heading.replace(RIGHT_ALIGN_PREFIX, ""))), ...rows];
  const columnWidths = headings.map((_, column) =>
    lines.reduce((maxWidth, line) => Math.max(maxWidth, stringWidth(line[column] ?? "")), 0),
  );
  const padCell = (cell: string, column: number): string => {
    const padding = " ".repeat(columnWidths[column]! - stringWidth(cell));
    return RIGHT_ALIGN_PREFIX.test(headings[column]!) ? padding + cell : cell + padding;
  };
  return lines.map((line) => line.map(padCell).join("  ").trimEnd()).join("\n");
}
