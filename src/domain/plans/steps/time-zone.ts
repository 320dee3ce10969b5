import type { PlanRequestOf } from "../../../contracts/plans";
import { formatDate, formatTime } from "../../../lib/time-zone";
import type { StepContext } from "./context";
import { formatChange } from "./format";

export function setTimeZone({ timezone }: PlanRequestOf<"timezone">, context: StepContext): void {
  const { transaction, windows, addLine } = context;
  context.markModified("timezone");
  addLine(
    "Time zone of the hourly, daily, weekly and monthly caps. Spend so far stays counted until each cap next resets.",
  );
  addLine(formatChange("timezone", windows.timeZone, timezone));
  const previousWindows = windows.getCurrent();
  windows.setTimeZone(transaction, timezone);

  const formatTimeWithYear = (at: number): string =>
    `${formatTime(at, timezone)} ${formatDate(at, timezone).slice(0, 4)}`;
  for (const [index, { name, resetsAt }] of windows.getCurrent().entries()) {
    if (resetsAt === null || name === "hourly") continue;
    context.addPrecondition(`${name} ${resetsAt}`);
    const previousReset = formatTimeWithYear(previousWindows[index]!.resetsAt!);
    addLine(formatChange(`next ${name} reset, in the new zone`, previousReset, formatTimeWithYear(resetsAt)));
  }
}
