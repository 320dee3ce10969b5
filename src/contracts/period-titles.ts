import type { PeriodName } from "./summaries";

export const PERIOD_TITLES: Record<PeriodName, string> = {
  today: "Today",
  yesterday: "Yesterday",
  week: "Last 7 days",
  month: "This month",
  "last-month": "Last month",
  year: "This year",
  all: "All time",
};
