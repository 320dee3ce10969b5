/** One indented line of a rendered plan, such as "  daily cap: none → $5.00". */
export function formatChange(label: string, before: string, after: string): string {
  return `  ${label}: ${before === after ? `${after} (unchanged)` : `${before} → ${after}`}`;
}

export const formatBoolean = (value: boolean): string => (value ? "yes" : "no");
